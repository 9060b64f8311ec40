import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax
from sklearn.metrics import log_loss

from kerasmed.layers.dice_ce_loss import DiceCELoss


def test_the_loss_is_half_cross_entropy_and_half_dice_of_the_classes_present():
    rng = np.random.default_rng(0)
    labels, logits = rng.integers(3, size=(2, 5, 5)), rng.normal(size=(2, 5, 5, 4))
    shares = softmax(logits, axis=3)
    dice = [2 * shares[labels == k, k].sum() / (shares[..., k].sum() + (labels == k).sum()) for k in (1, 2)]
    cross_entropy = log_loss(labels.ravel(), shares.reshape(-1, 4), labels=range(4))
    loss = float(DiceCELoss()(np.eye(4)[labels], logits))
    assert loss == pytest.approx((cross_entropy + 1 - np.mean(dice)) / 2, rel=1e-5)


@pytest.mark.parametrize("labels", [[0, 0, 0, 0], [0, 0, 1, 1]])
def test_a_perfect_answer_costs_nothing_even_with_absent_classes_or_empty_slices(labels):
    truth = tf.one_hot([labels], 3)
    logits = tf.Variable(200 * truth)
    with tf.GradientTape() as tape:
        loss = DiceCELoss()(truth, logits)
    assert float(loss) == pytest.approx(0, abs=1e-6)
    assert np.isfinite(tape.gradient(loss, logits)).all()
    assert DiceCELoss()(truth, 5 * tf.one_hot([[2] * 4], 3)) > 2
