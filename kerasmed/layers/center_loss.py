"""The centre loss (Wen et al. 2016), with centres that follow their classes by a rule of their own."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from kerasmed.losses.center_loss import center_distances
from kerasmed.losses.labels import are_class_numbers, one_hot

Shape = tuple[int | None, ...]


@keras.saving.register_keras_serializable("kerasmed")
class CenterLoss(keras.Layer):
    """Pulls each case's features towards its class's centre, by adding `weight` × ½‖f − c‖² to the model's loss.

    The centres are the layer's weights. In training alone, they move towards the batch's features. The labels are
    an input of the model, and the layer's result must be an output: Keras drops a layer that leads to none.
    `kerasmed.losses.CenterLoss` is the form to pass to `compile`.

    Args:
        alpha: how far the centres move in a step, from 0 to 1.
        all_reduce: with several replicas, a function that sums a tensor over them, so that the centres move as
            they would for the whole batch. It is not saved.
        weight: λ, by which the mean distance is multiplied in the model's loss.
        classes: the number of classes. It is needed only where labels are class numbers.
        **kwargs: `name` and the others of any Keras layer.

    Shapes:
        features: (batch, width).
        labels: one-hot or mixed, (batch, classes); or class numbers, (batch,) or (batch, 1).
        Result: each case's ½‖f − c‖², without `weight`, as (batch,).

    Example:
        >>> x, labels = keras.Input((4,)), keras.Input((2,))
        >>> features = keras.layers.Dense(8, "relu")(x)
        >>> logits = keras.layers.Dense(2)(features)
        >>> model = keras.Model([x, labels], [logits, CenterLoss(weight=0.01)(features, labels)])
        >>> model.compile("adam", [keras.losses.CategoricalCrossentropy(from_logits=True), None])
        >>> cases, truth = np.random.default_rng(0).random((16, 4)), np.eye(2)[np.arange(16) % 2]
        >>> history = model.fit([cases, truth], truth, verbose=0)
        >>> keras.Model(x, logits).predict(cases, verbose=0).shape  # no labels are needed to predict
        (16, 2)
    """

    def __init__(
        self,
        alpha: float = 0.5,
        all_reduce: Callable[[Any], Any] | None = None,
        *,
        weight: float = 0.01,
        classes: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        if not 0 <= alpha <= 1:
            raise ValueError(f"alpha must be from 0 to 1. Received: alpha={alpha}")
        self.alpha = alpha
        self.all_reduce = all_reduce or (lambda tensor: tensor)
        self.weight = weight
        self.classes = classes

    def build(self, features_shape: Shape, labels_shape: Shape) -> None:
        # `compile` takes any callable for a loss, and would pass the labels first.
        if "compile_loss/" in (self.path or ""):
            raise ValueError(
                "The loss for `compile` is kerasmed.losses.CenterLoss. Received: the layer, "
                "kerasmed.layers.CenterLoss, which belongs inside a model."
            )
        if len(features_shape) != 2:
            raise ValueError(f"The first argument must be features, (batch, width). Received: shape {features_shape}")
        if are_class_numbers(labels_shape) and not self.classes:
            raise ValueError(
                "Labels must be (batch, classes), unless `classes` is given for class numbers. "
                f"Received: labels of shape {labels_shape} and classes={self.classes}"
            )
        self.centers = self.add_weight(
            shape=(self.classes or labels_shape[-1], features_shape[-1]),
            initializer="zeros",
            trainable=False,
            aggregation="only_first_replica",
            name="centers",
        )

    def call(self, features: Any, labels: Any, training: bool = False) -> Any:
        if are_class_numbers(labels.shape):
            labels = one_hot(ops.reshape(labels, (-1,)), self.centers.shape[0])
        shares = ops.cast(labels, features.dtype)

        distances = center_distances(features, shares, self.centers)
        self.add_loss(self.weight * ops.mean(distances))
        if training and self.trainable:
            self._move_centers(ops.stop_gradient(features), shares)
        return distances

    def compute_output_shape(self, features_shape: Shape, labels_shape: Shape) -> Shape:
        return features_shape[:1]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "alpha": self.alpha, "weight": self.weight, "classes": self.classes}

    def _move_centers(self, features: Any, shares: Any) -> None:
        offsets = ops.expand_dims(self.centers, 0) - ops.expand_dims(features, 1)
        pull = self.all_reduce(ops.sum(ops.expand_dims(shares, -1) * offsets, axis=0))
        count = self.all_reduce(ops.sum(shares, axis=0))
        self.centers.assign_sub(self.alpha * pull / ops.expand_dims(1 + count, -1))
