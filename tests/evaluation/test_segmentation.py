import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from medpy.metric import binary
from scipy import ndimage

from kerasmed.evaluation.segmentation import score

CUBE = np.pad(np.ones((3, 3, 3), bool), 2)


@given(st.integers(0, 10**6), st.lists(st.floats(0.3, 8), min_size=2, max_size=3))
def test_scores_agree_with_medpy(seed, spacing):
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(2, 20, 17, 9)[: len(spacing) + 1]), [0] + [2] * len(spacing))
    truth, predicted = (field > np.quantile(field, 0.7) for field in fields)
    directed = getattr(binary, "__surface_distances")
    distances = np.concatenate([directed(truth, predicted, spacing), directed(predicted, truth, spacing)])
    expected = binary.dc(predicted, truth), binary.hd95(predicted, truth, spacing), np.mean(distances <= 2.50001)
    assert score(truth, predicted, spacing, tolerance=2.5) == pytest.approx(expected)


def test_distances_are_in_millimetres():
    assert score(CUBE, np.roll(CUBE, 1, axis=2), (1, 1, 10), tolerance=1)[:2] == pytest.approx((2 / 3, 10))


def test_a_single_slice_has_an_outline_for_its_surface():
    square, other = CUBE[:, :, 3], np.pad(np.ones((5, 5), bool), 1)
    flat = score(square[..., None], other[..., None], (1, 1, 1), tolerance=0.5)
    assert flat == score(square, other, (1, 1), tolerance=0.5)
    assert flat.surface_dice == 0


@pytest.mark.parametrize("masks", [(CUBE, CUBE & False), (CUBE & False, CUBE)])
def test_a_missed_or_invented_structure_gets_the_worst_scores(masks):
    assert score(*masks, (1, 2, 2), tolerance=1) == pytest.approx((0, 21, 0))


def test_a_structure_in_neither_mask_has_no_score():
    assert np.isnan(score(CUBE & False, CUBE & False, (1, 1, 1), tolerance=1)).all()
