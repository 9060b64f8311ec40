"""The centre loss (Wen et al. 2016), with centres that follow their classes by a rule of their own."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("kerasmed")
class CenterLoss(keras.Layer):
    """Gives each case's ½‖f − c_y‖² and, in training, moves the centres towards the batch's features.

    Labels are one-hot or mixed; a mixed label shares the case among its classes. With several replicas,
    `all_reduce` sums a tensor over them, so that the centres move as they would for the whole batch.
    """

    def __init__(self, alpha: float = 0.5, all_reduce: Callable[[Any], Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.alpha = alpha
        self.all_reduce = all_reduce or (lambda tensor: tensor)

    def build(self, features_shape: tuple[int | None, ...], labels_shape: tuple[int | None, ...]) -> None:
        self.centers = self.add_weight(
            shape=(labels_shape[-1], features_shape[-1]),
            initializer="zeros",
            trainable=False,
            aggregation="only_first_replica",
            name="centers",
        )

    def call(self, features: Any, labels: Any, training: bool = False) -> Any:
        offsets = ops.expand_dims(self.centers, 0) - ops.expand_dims(features, 1)
        loss = 0.5 * ops.sum(labels * ops.sum(ops.square(offsets), axis=-1), axis=-1)
        if training:
            pull = self.all_reduce(ops.sum(ops.expand_dims(labels, -1) * ops.stop_gradient(offsets), axis=0))
            count = self.all_reduce(ops.sum(labels, axis=0))
            self.centers.assign_sub(self.alpha * pull / ops.expand_dims(1 + count, -1))
        return loss

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "alpha": self.alpha}
