"""The centre loss (Wen et al. 2016) as a loss for `compile`, with the centres of each batch."""

from typing import Any

import keras
from keras import ops

from kerasmed.losses.labels import are_class_numbers


@keras.saving.register_keras_serializable("kerasmed.losses")
class CenterLoss(keras.losses.Loss):
    """Half the squared distance from each case's features to the mean of its class in the batch.

    Give it to a model's feature output, beside a classification loss on its logits. It keeps nothing between
    batches, since a loss cannot tell training from validation, so it needs several cases of a class in a batch.
    `kerasmed.layers.CenterLoss` has the paper's running centres, and suits any batch.

    Args:
        name: the loss's name in logs.
        reduction: how the cases' values become one, as for any Keras loss.
        dtype: the precision of the computation.

    Shapes:
        y_pred: features, (batch, width).
        y_true: class numbers, (batch,) or (batch, 1); or one-hot or mixed labels, (batch, classes).
        sample_weight: (batch,). It weighs each case in its class's mean too.
        Result: a scalar or, with `reduction=None`, (batch,).

    Example:
        >>> x = keras.Input((4,))
        >>> features = keras.layers.Dense(8, "relu")(x)
        >>> model = keras.Model(x, [keras.layers.Dense(2)(features), features])
        >>> classification = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        >>> model.compile("adam", [classification, CenterLoss()], loss_weights=[1, 0.01])
        >>> labels = np.arange(16) % 2
        >>> history = model.fit(np.random.default_rng(0).random((16, 4)), [labels, labels], verbose=0)
    """

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if sample_weight is None:
            return super().__call__(y_true, y_pred)
        weights = ops.reshape(ops.convert_to_tensor(sample_weight), (-1,))
        # Keras weighs only what `call` returns, but the centres need the weights too.
        return super().__call__({"labels": ops.convert_to_tensor(y_true), "weights": weights}, y_pred, weights)

    def call(self, y_true: Any, y_pred: Any) -> Any:
        labels, weights = (y_true["labels"], y_true["weights"]) if isinstance(y_true, dict) else (y_true, None)
        labels, features = ops.convert_to_tensor(labels), ops.convert_to_tensor(y_pred)
        if ops.ndim(features) != 2 or ops.ndim(labels) > 2:
            raise ValueError(
                "Features must be (batch, width), and labels (batch,) or (batch, classes). "
                f"Received: features of shape {tuple(features.shape)} and labels of shape {tuple(labels.shape)}"
            )
        shares = _classmates(labels) if are_class_numbers(labels.shape) else labels

        members = shares if weights is None else shares * ops.expand_dims(weights, -1)
        sizes = ops.maximum(ops.sum(members, axis=0), keras.config.epsilon())
        centers = ops.matmul(ops.transpose(members), features) / ops.expand_dims(sizes, -1)
        return center_distances(features, shares, ops.stop_gradient(centers))


def center_distances(features: Any, shares: Any, centers: Any) -> Any:
    """Each case's ½‖f − c‖², averaged over the classes by its `shares` in them."""
    offsets = ops.expand_dims(centers, 0) - ops.expand_dims(features, 1)
    return 0.5 * ops.sum(shares * ops.sum(ops.square(offsets), axis=-1), axis=-1)


def _classmates(labels: Any) -> Any:
    """Shares, with one column a case that stands for its class. So the number of classes need not be known."""
    is_same = ops.cast(ops.equal(ops.reshape(labels, (-1, 1)), ops.reshape(labels, (1, -1))), labels.dtype)
    return is_same / ops.sum(is_same, axis=1, keepdims=True)
