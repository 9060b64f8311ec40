import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from kerasmed.imaging.scaling import typical_level
from kerasmed.tasks.anomaly.cleanup import Cleanup, lesion_kinds, without_small_parts
from kerasmed.tasks.anomaly.settings import AnomalySettings
from kerasmed.tasks.anomaly.threshold import Threshold, limit_of
from kerasmed.tasks.anomaly.thresholding import Thresholding


@given(st.sampled_from([1, 3, 5, 7]), st.integers(0, 2), st.sampled_from(["bright", "dark", "both"]))
def test_the_filters_agree_with_scipy(median, erosion, kind):
    scan, reconstruction = np.random.default_rng(median).uniform(0.1, 2, (2, 9, 10, 11))
    scan[:2] = 0
    expected = (scan - reconstruction) * (scan > 0)
    for axis in range(3):
        expected = ndimage.median_filter(expected, median, mode="constant", axes=[axis])
    expected = {"bright": expected, "dark": -expected, "both": np.abs(expected)}[kind].clip(0)
    expected *= ndimage.binary_erosion(scan > 0, iterations=erosion) if erosion else scan > 0
    found = Cleanup([kind], median, erosion)(scan[None, ..., None], reconstruction[None, ..., None], np)
    np.testing.assert_allclose(found[0], expected)


def test_the_threshold_flags_the_stated_share_of_new_scans_once_small_parts_are_gone():
    noise = np.random.default_rng(0).normal(size=(8, 60, 60, 60))
    heats = np.abs(ndimage.gaussian_filter(noise, 1, mode="wrap", axes=(1, 2, 3)))
    threshold = np.median([limit_of(heat, 5, 0.01 * heat.size) for heat in heats[:4]])
    assert np.mean([without_small_parts(heat > threshold, 5) for heat in heats[4:]]) == pytest.approx(0.01, rel=0.15)
    assert np.mean(heats[4:] > threshold) > 0.013


@pytest.mark.parametrize("people", [9, 12, 19, 25])
def test_the_promise_holds_for_nine_new_people_in_ten_however_long_the_tail(people):
    limits = np.random.default_rng(people).lognormal(0, 2, (4000, people + 1))
    thresholds = [Threshold.of(row[1:], are_unseen_and_healthy=True) for row in limits]
    assert all(each.is_promised for each in thresholds)
    assert 0.885 < np.mean(limits[:, 0] <= [each.value for each in thresholds]) < 0.94


def test_nothing_is_promised_from_too_few_people_or_from_patients():
    assert Threshold.of(range(8), are_unseen_and_healthy=True) == Threshold(3.5, is_promised=False)
    assert Threshold.of(range(21), are_unseen_and_healthy=False) == Threshold(10, is_promised=False)


def test_only_flair_is_taken_to_have_bright_lesions_and_thresholding_uses_it_alone():
    t1, t2, flair = (0.3, 0.75, 1), (2.2, 1.3, 1), (0.4, 1.15, 1)
    kinds = lesion_kinds(np.transpose([t1, t2, flair]))
    assert kinds == ["both", "both", "bright"]
    scan = np.broadcast_to([1.0, 2.0, 1.5], (1, 3, 3, 3, 3))
    assert Thresholding(Cleanup(kinds, 1, 0))({"scan": scan})["anomaly"].max() == 1.5


def test_the_papers_heat_map_is_the_plain_absolute_difference_even_on_flair():
    recipe = AnomalySettings(recipe="paper").resolved
    scan, reconstruction = np.random.default_rng(0).uniform(0.1, 2, (2, 1, 9, 10, 11, 1))
    cleanup = Cleanup.of(recipe, np.array([[0.4], [1.15], [1]]))
    np.testing.assert_allclose(cleanup(scan, reconstruction, np), np.abs(scan - reconstruction)[..., 0])
    assert not recipe.smallest


def test_a_flag_overrides_the_recipe_even_with_zero():
    assert AnomalySettings(recipe="paper", median=3).resolved.median == 3
    assert AnomalySettings(erosion=0).resolved.erosion == 0


@given(st.sampled_from([0.5, 1.5, 3]), st.sampled_from([1e-8, 1, 1e6]))
def test_a_lesion_in_a_quarter_of_the_tissue_does_not_move_the_scale(contrast, unit):
    values = np.random.default_rng(0).normal(1, 0.06, (1, 4000, 1))
    values[:, :1000] *= contrast
    level = typical_level((values * unit).astype(np.float32), np.ones_like(values), np)
    assert level.item() == pytest.approx(unit, rel=0.01)
