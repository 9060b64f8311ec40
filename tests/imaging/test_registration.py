from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.processing import resample_to_output
from scipy.spatial.transform import Rotation

from kerasmed.data.cases import Case
from kerasmed.data.sources import find_sources
from kerasmed.data.volume import Volume
from kerasmed.imaging import regions
from kerasmed.imaging.geometry import canonical
from kerasmed.imaging.quality import orientation_problem
from kerasmed.imaging.registration import Registration
from kerasmed.simulation.amyloid import simulate_scan
from kerasmed.tasks.bapl.preparation import PetPreparation, prepare_pet

ORDERS = [np.transpose(order) for order in product(permutations(range(3)), product((1, -1), repeat=3))]


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(2, ["frontal"], np.random.default_rng(0))


@pytest.fixture(scope="module")
def uptake(scan):
    return prepare_pet(scan)["volume"].astype(float)


def suvr(uptake):
    return uptake[regions.masks()["cortex"]].mean(dtype=float)


def test_all_48_axis_orders_become_one_array():
    image = nib.Nifti1Image(np.arange(60.0).reshape(3, 4, 5), from_matvec(np.diag([1, 2, 3]), [5, 6, 7]))
    for order in ORDERS:
        turned = image.as_reoriented(order)
        found = canonical(Volume(turned.get_fdata(), turned.affine))
        assert np.array_equal(found.data, image.dataobj) and np.allclose(found.affine, image.affine)


@settings(max_examples=6)
@given(st.sampled_from(ORDERS), st.sampled_from([".nii", ".nii.gz", ".img", ".mgz"]))
def test_any_axis_order_and_format_prepares_to_the_same_array(scan, uptake, tmp_path_factory, order, ending):
    path = tmp_path_factory.mktemp("scan") / f"scan{ending}"
    nib.save(nib.Nifti1Image(scan.data.astype(np.float32), scan.affine).as_reoriented(order), path)
    prepared = PetPreparation()(Case("a", "a", tuple(find_sources(path.parent))))
    np.testing.assert_allclose(prepared["volume"], uptake, atol=5e-3)


@settings(max_examples=5)
@given(st.integers(0, 999), st.floats(1.5, 3))
def test_a_scan_turned_by_20_degrees_moved_by_40_mm_and_resampled_keeps_its_suvr(scan, uptake, seed, spacing):
    axis, direction = (each / np.linalg.norm(each) for each in np.random.default_rng(seed).normal(size=(2, 3)))
    move = from_matvec(Rotation.from_rotvec(20 * axis, degrees=True).as_matrix(), 40 * direction)
    moved = resample_to_output(nib.Nifti1Image(scan.data, move @ scan.affine), spacing, order=1)
    found = prepare_pet(Volume(moved.get_fdata(dtype=np.float32), moved.affine))["volume"]
    assert suvr(found) == pytest.approx(suvr(uptake), rel=0.02)
    assert np.corrcoef(found[uptake > 0], uptake[uptake > 0])[0, 1] > 0.98


def test_an_upside_down_header_fails_and_is_not_graded(scan):
    turned = Volume(scan.data[:, :, ::-1], scan.affine)
    prepared = prepare_pet(turned)
    assert prepared["problem"] and not prepared["volume"].any()
    assert "upside down" in orientation_problem(turned, Registration(np.eye(4), prepared["quality"], 1))
