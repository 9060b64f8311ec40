"""Bias, warp and tissues, against faults that are put in on purpose and against real labels."""

import numpy as np
import pytest

from kerasmed.data.cases import Source
from kerasmed.data.volumes import read_volume
from kerasmed.imaging import template
from kerasmed.imaging.anatomy import find_anatomy
from kerasmed.imaging.bias_field import bias_field
from kerasmed.imaging.geometry import resample
from kerasmed.imaging.registration import register
from kerasmed.imaging.tissues import template_tissues, tissue_maps
from kerasmed.imaging.warps import Warp, fit_warp, resized
from kerasmed.simulation.ageing import aged_tissues
from kerasmed.simulation.heads import smooth_field

T1, T2 = (0.2, 0.65, 1.0), (1.0, 0.55, 0.35)


@pytest.fixture(scope="module")
def tissues():
    return aged_tissues(0.5, np.random.default_rng(0))


def dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def random_warp(millimetres):
    rng = np.random.default_rng(1)
    return Warp(millimetres * np.array([smooth_field(template.brain().shape, 5, rng) for _ in range(3)]))


def test_a_known_shading_is_recovered(tissues):
    x, y, z = template.mni_grid().axes()
    shading, brain = np.exp(x / 400 - (y / 200) ** 2 + z / 500), template.brain()
    field = bias_field((np.tensordot(T1, tissues, 1) * shading).astype(np.float32), template_tissues(), brain)
    assert np.log(field / shading)[brain].std() < 0.2 * np.log(shading)[brain].std()


@pytest.mark.parametrize("levels", [T1, T2])
def test_tissues_are_found_in_any_contrast(tissues, levels):
    brain = template.brain()
    found = tissue_maps(np.tensordot(levels, tissues, 1), template_tissues(), brain)
    assert np.mean(found.argmax(axis=0)[brain] == tissues.argmax(axis=0)[brain]) > 0.9
    np.testing.assert_allclose(found.sum(axis=0), brain, atol=1e-5)


def test_a_warped_template_is_warped_back():
    plain = np.tensordot(T1, template_tissues(), 1).astype(np.float32)
    moved = random_warp(2)(plain)
    assert np.abs(fit_warp(moved)(moved) - plain).mean() < 0.5 * np.abs(moved - plain).mean()


def test_a_warp_and_its_inverse_cancel():
    warp = random_warp(2)
    left = warp.field + warp.each(resized(warp.inverse().field, warp.field.shape[1:]))
    assert np.abs(left[:, template.brain()]).mean() < 0.1


def test_modulation_keeps_the_amount_of_tissue(tissues):
    warp, grey = random_warp(1.5), tissues[1]
    assert (warp(grey) * warp.stretch(grey.shape)).sum() == pytest.approx(grey.sum(), rel=0.01)


def test_a_coarser_grid_holds_the_means_of_blocks():
    values = np.random.default_rng(0).random((4, 6, 8), np.float32)
    np.testing.assert_allclose(resized(values, (2, 3, 4)), values.reshape(2, 2, 3, 2, 4, 2).mean((1, 3, 5)), atol=1e-6)


def test_a_real_scan_agrees_with_its_region_labels(real_data):
    files = ("t1/IXI012-HH-1211_T1.nii.gz", "regions/IXI012-HH-1211.nii.gz")
    scan, regions = (read_volume(Source.of_file(real_data / "ixi" / name)) for name in files)
    grid, transform = template.mni_grid(), register(scan).transform
    anatomy, labels = find_anatomy(resample(scan, grid, transform)), resample(regions, grid, transform, order=0)
    assert dice(anatomy.brain, labels > 0) > 0.93
    assert dice(anatomy.tissues[2] > 0.5, np.isin(labels, (3, 6))) > 0.8
