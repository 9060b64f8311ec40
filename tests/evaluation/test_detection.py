import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_recall_curve

from kerasmed.evaluation import detection


@given(st.integers(0, 999), st.floats(0, 0.5))
def test_binned_auprc_and_best_dice_agree_with_scikit_learn(seed, separation):
    rng = np.random.default_rng(seed)
    truth = rng.random(20_000) < 0.05
    scores = (rng.normal(0.1, 0.2, len(truth)) + separation * truth).clip(0)
    counts = detection.binned(scores[:5000], truth[:5000], 2.5) + detection.binned(scores[5000:], truth[5000:], 2.5)
    precision, recall, _ = precision_recall_curve(truth, scores)
    assert detection.average_precision(counts) == pytest.approx(average_precision_score(truth, scores), abs=2e-3)
    assert detection.best_dice(counts) == pytest.approx(
        np.max(2 * precision * recall / (precision + recall + 1e-9)), abs=3e-3
    )


def test_a_flat_map_scores_the_prevalence_and_no_lesion_scores_nothing():
    assert detection.average_precision(detection.binned(np.zeros(50), np.arange(50) < 5, 1)) == pytest.approx(0.1)
    healthy = detection.binned(np.linspace(0, 1, 50), np.zeros(50, bool), 1)
    assert np.isnan([detection.average_precision(healthy), detection.best_dice(healthy)]).all()


def test_a_lesion_that_is_barely_touched_is_not_found():
    truth, mask = np.zeros((2, 20, 5, 5), bool)
    truth[:2], truth[5:7], truth[10:12] = True, True, True
    mask[0], mask[5, 0, 0], mask[18] = True, True, True
    assert detection.parts_covered(truth, mask) == (1, 3)
    assert detection.parts_covered(mask, truth) == (2, 3)
    assert detection.parts_covered(mask & False, truth) == (0, 0)
