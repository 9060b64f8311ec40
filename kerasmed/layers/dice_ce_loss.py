"""The loss of the segmentation networks."""

import keras
from keras import KerasTensor, ops


class DiceCELoss(keras.Layer):
    """Half cross-entropy and half soft Dice loss, from (batch, …, classes) shares of each class and logits.

    Dice is pooled over the batch, so an empty slice is no special case, and averaged over the foreground
    classes that the batch holds. A class that it lacks is left to the cross-entropy: its Dice would be 0
    whatever was predicted.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name, dtype="float32")

    def call(self, truth: KerasTensor, logits: KerasTensor) -> KerasTensor:
        classes = logits.shape[-1]
        truth = ops.reshape(truth, (-1, classes))
        log_shares = ops.log_softmax(ops.reshape(logits, (-1, classes)))
        cross_entropy = -ops.mean(truth * log_shares) * classes
        shares = ops.exp(log_shares)
        overlap, true, predicted = (ops.sum(pixels, axis=0)[1:] for pixels in (truth * shares, truth, shares))
        present = ops.cast(true > 0, "float32")
        dice = ops.divide_no_nan(2 * overlap, true + predicted)
        return (cross_entropy + ops.divide_no_nan(ops.sum(present * (1 - dice)), ops.sum(present))) / 2
