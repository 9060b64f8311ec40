import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

from kerasmed.layers.dice_ce_loss import DiceCELoss

RNG = np.random.default_rng(0)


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


def value(*arguments, **options):
    return float(DiceCELoss(**options)(*arguments))


@pytest.mark.parametrize("sides", [(5, 6), (3, 4, 5)])
def test_every_form_of_mask_and_prediction_gives_one_loss(sides):
    labels, logits = RNG.integers(3, size=(2, *sides), dtype=np.uint8), RNG.normal(size=(2, *sides, 3))
    expected = pytest.approx(value(np.eye(3)[labels], logits), rel=1e-4)
    assert value(labels, logits) == expected
    assert value(labels[..., None], logits) == expected
    assert value(labels, softmax(logits, axis=-1), from_logits=False) == expected
    assert value(tf.constant(labels), tf.constant(logits), np.ones(2)) == expected


def test_one_channel_is_binary_cross_entropy_and_the_foregrounds_dice():
    masks, logits = RNG.random((2, 5, 6)) > 0.6, RNG.normal(size=(2, 5, 6, 1))
    shares = expit(logits[..., 0])
    dice = 2 * shares[masks].sum() / (shares.sum() + masks.sum())
    expected = pytest.approx((log_loss(masks.ravel(), shares.ravel()) + 1 - dice) / 2, rel=1e-4)
    assert value(masks, logits) == expected
    assert value(masks[..., None], shares[..., None], from_logits=False) == expected


def test_weights_scale_the_loss_and_what_has_none_does_not_count():
    labels, logits = RNG.integers(3, size=(4, 4, 4)), RNG.normal(size=(4, 4, 4, 3))
    assert value(labels, logits, 3.0) == pytest.approx(3 * value(labels, logits), rel=1e-5)
    assert value(labels, logits, [2, 2, 0, 0]) == pytest.approx(value(labels[:2], logits[:2]), rel=1e-5)
    twice = [0, 0, 1, 2]
    assert value(labels, logits, [2, 1, 1, 0]) == pytest.approx(value(labels[twice], logits[twice]), rel=1e-5)

    left = pytest.approx(value(labels[:, :, :1], logits[:, :, :1]), rel=1e-5)
    is_left = np.broadcast_to(np.arange(4) < 1, labels.shape)
    assert value(labels, logits, is_left, reduction="mean_with_sample_weight") == left
    assert value(labels, logits, 4.0 * is_left[..., None]) == left
    assert value(np.where(is_left, labels, 255), logits, ignore_class=255) == left
    assert DiceCELoss(reduction=None)(labels, logits).shape == labels.shape


@pytest.mark.parametrize("channels", [1, 2])
def test_a_mask_of_0_and_255_gives_no_plausible_number(channels):
    assert np.isnan(value(np.array([[[0, 255]]]), np.zeros((1, 1, 2, channels))))


@pytest.mark.parametrize("shape", [(2, 4, 4, 2), (2, 4, 1), (2, 8, 8), (2,)])
def test_a_mask_of_another_shape_is_refused(shape):
    with pytest.raises(ValueError, match=r"For predictions of shape \(2, 4, 4, 3\).*Received: masks of shape"):
        value(np.zeros(shape), np.zeros((2, 4, 4, 3)))


def test_the_options_survive_the_config():
    copy = DiceCELoss.from_config(DiceCELoss(from_logits=False, ignore_class=9, reduction="sum").get_config())
    assert (copy.from_logits, copy.ignore_class, copy.reduction) == (False, 9, "sum")
