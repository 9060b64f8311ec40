import numpy as np
import pytest

from kerasmed.losses import CenterLoss

FEATURES = np.random.default_rng(0).normal(size=(6, 4))
LABELS = np.array([0, 2, 2, 0, 2, 7])


@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None], np.eye(9)[LABELS]])
def test_each_case_costs_half_its_squared_distance_from_its_class_mean(labels):
    means = np.array([FEATURES[np.equal(LABELS, label)].mean(axis=0) for label in LABELS])
    expected = 0.5 * np.square(FEATURES - means).sum(axis=1)
    np.testing.assert_allclose(CenterLoss(reduction=None)(labels, FEATURES), expected, atol=1e-5)


def test_a_case_without_weight_moves_no_centre():
    loss = CenterLoss(reduction="sum")
    assert float(loss(LABELS, FEATURES, [1, 1, 1, 1, 0, 0])) == pytest.approx(float(loss(LABELS[:4], FEATURES[:4])))
