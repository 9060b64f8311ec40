"""Keras spells batch norm and Adam as a dozen passes over memory each. TensorFlow has one kernel for either."""

from typing import Any

import keras
import tensorflow as tf


class Adam(keras.optimizers.Adam):
    """Keras's Adam, with the same variables and updates."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if self.amsgrad or isinstance(gradient, tf.IndexedSlices) or variable.dtype != tf.float32:
            super().update_step(gradient, variable, learning_rate)
            return
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


def fuse(norm: keras.layers.BatchNormalization) -> None:
    """Make this layer train through the fused kernel. It stays a stock layer, and predicts and saves as one."""
    is_usual = norm.scale and norm.center and norm.axis == -1 and not getattr(norm, "renorm", False)
    if type(norm) is not keras.layers.BatchNormalization or not is_usual:
        return
    plain = norm.call

    def call(inputs: tf.Tensor, training: bool | None = None, mask: tf.Tensor | None = None) -> tf.Tensor:
        if not (training and norm.trainable) or mask is not None:
            return plain(inputs, training=training, mask=mask)
        x = tf.cast(inputs, norm.compute_dtype)
        planes = x if len(x.shape) == 4 else tf.reshape(x, (tf.shape(x)[0], -1, 1, x.shape[-1]))
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(planes, norm.gamma, norm.beta, epsilon=norm.epsilon)
        count = tf.cast(tf.size(x, tf.int64) // x.shape[-1], tf.float32)
        variance *= (count - 1) / count  # Keras has no Bessel's correction
        for moving, value in ((norm.moving_mean, mean), (norm.moving_variance, variance)):
            moving.assign(moving * norm.momentum + value * (1 - norm.momentum))
        return y if planes is x else tf.ensure_shape(tf.reshape(y, tf.shape(x)), x.shape)

    norm.call = call
