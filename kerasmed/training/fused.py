"""Keras spells batch norm as a dozen passes over memory. TensorFlow has one kernel for it."""

from typing import Any

import keras
import tensorflow as tf

from kerasmed.layers.stand_ins import with_stand_ins


def with_fused_norms(model: keras.Model) -> keras.Model:
    """A model on the very same layers and weights, whose batch norms train through the fused kernel."""
    return with_stand_ins(model, _is_usual_norm, FusedNorm)


class FusedNorm(keras.Layer):
    """Stands for a stock batch norm, whose weights and statistics it uses."""

    def __init__(self, norm: keras.layers.BatchNormalization) -> None:
        super().__init__(dtype=norm.dtype_policy, autocast=False, name=norm.name)
        self.supports_masking = True
        self.norm = norm

    def build(self, shape: tuple[int | None, ...]) -> None:
        """The norm has its weights already."""

    def call(self, inputs: tf.Tensor, training: bool | None = None, mask: tf.Tensor | None = None) -> tf.Tensor:
        norm = self.norm
        if not (training and norm.trainable) or mask is not None:
            return norm(inputs, training=training, mask=mask)
        x = tf.cast(inputs, norm.compute_dtype)
        planes = x if len(x.shape) == 4 else tf.reshape(x, (tf.shape(x)[0], -1, 1, x.shape[-1]))
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(planes, norm.gamma, norm.beta, epsilon=norm.epsilon)

        count = tf.cast(tf.size(x, tf.int64) // x.shape[-1], tf.float32)
        variance *= (count - 1) / count  # Keras has no Bessel's correction
        for moving, value in ((norm.moving_mean, mean), (norm.moving_variance, variance)):
            moving.assign(moving * norm.momentum + value * (1 - norm.momentum))
        return y if planes is x else tf.ensure_shape(tf.reshape(y, tf.shape(x)), x.shape)

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape


def _is_usual_norm(layer: Any) -> bool:
    if type(layer) is not keras.layers.BatchNormalization:
        return False
    has_extras = getattr(layer, "renorm", False) or layer.synchronized or layer.activity_regularizer
    return layer.trainable and layer.scale and layer.center and layer.axis == -1 and not has_extras
