import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from kerasmed.losses import AgeBinLoss

BINS = np.arange(41.0, 80, 2)
LOGITS = np.random.default_rng(0).normal(size=(2, len(BINS)))


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
def test_the_loss_is_the_divergence_from_a_gaussian_around_the_age(shape):
    ages = np.array([43.2, 61.0])
    shares = np.diff(stats.norm(ages[:, None], 3).cdf(np.arange(40, 81, 2)))
    expected = stats.entropy(shares, softmax(LOGITS, axis=1), axis=1)
    np.testing.assert_allclose(AgeBinLoss(BINS, sigma=3, reduction=None)(ages.reshape(shape), LOGITS), expected, 1e-4)


def test_an_age_far_beyond_the_bins_counts_as_their_edge():
    loss = AgeBinLoss(BINS)
    assert float(loss(np.array([5, 110]), LOGITS)) == pytest.approx(float(loss(np.array([40, 80]), LOGITS)))


def test_uneven_bins_other_logits_and_soft_labels_are_refused():
    with pytest.raises(ValueError, match="equal steps"):
        AgeBinLoss([20, 30, 50])
    with pytest.raises(ValueError, match="each of the 20 bins"):
        AgeBinLoss(BINS)(np.ones(2), LOGITS[:, :1])
    with pytest.raises(ValueError, match="one age a case"):
        AgeBinLoss(BINS)(softmax(LOGITS, axis=1), LOGITS)
