"""SFCN's block for training, reordered so that little but the convolution touches the full-size tensor."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from kerasmed.layers import by_slices
from kerasmed.layers.precision import pooling_dtype

_AXES = (0, 1, 2, 3)
NORM = {"momentum": 0.9, "epsilon": 1e-5}  # PyTorch's


@keras.saving.register_keras_serializable("kerasmed")
class PoolFirst(keras.Layer):
    """A 3³ convolution, batch norm and 2³ max pool, with the same weights, outputs and gradients as those three.

    The norm rises or falls with its input in each channel. Once its statistics are known, and the falling
    channels' kernels negated, pooling can come first, and the norm has an eighth of the values to touch.
    """

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width

    def build(self, shape: tuple[int, ...]) -> None:
        self.conv = layers.Conv3D(self.width, 3, padding="same", dtype="float32")
        self.conv.build(shape)
        self.norm = layers.BatchNormalization(**NORM, dtype="float32")
        self.norm.build((*shape[:-1], self.width))

    def call(self, x: Any, training: bool = False) -> Any:
        norm, bias = self.norm, _full(self.conv.bias)
        sign = ops.where(_full(norm.gamma) < 0, -1.0, 1.0)
        kernel = _full(self.conv.kernel) * sign
        y = by_slices.convolve(x, ops.cast(kernel, x.dtype))
        if training and self.trainable:
            mean, variance = self._moments(x, kernel, y)
            mean = sign * mean + bias
            for moving, value in ((norm.moving_mean, mean), (norm.moving_variance, variance)):
                moving.assign(_full(moving) * norm.momentum + value * (1 - norm.momentum))
        else:
            mean, variance = _full(norm.moving_mean), _full(norm.moving_variance)
        scale = _full(norm.gamma) * ops.rsqrt(variance + norm.epsilon)
        offset = _full(norm.beta) + scale * (bias - mean)
        pooled = ops.cast(by_slices.max_pool(ops.cast(y, pooling_dtype(self.compute_dtype))), x.dtype)
        return pooled * ops.cast(scale * sign, x.dtype) + ops.cast(offset, x.dtype)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0], *(length // 2 for length in shape[1:4]), self.width)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"width": self.width}

    def _moments(self, x: Any, kernel: Any, y: Any) -> tuple[Any, Any]:
        if x.shape[-1] > 1 or self.norm.synchronized:
            return ops.moments(_full(y), _AXES, synchronized=self.norm.synchronized)
        # With one channel in, they follow from the moments of the 27 neighbours, and no gradient passes through `y`.
        neighbours = ops.convert_to_tensor(np.eye(27, dtype="f4").reshape(3, 3, 3, 1, 27))
        patches = ops.reshape(by_slices.convolve(_full(x), neighbours), (-1, 27))
        count, weights = ops.cast(ops.shape(patches)[0], "float32"), ops.reshape(kernel, (27, -1))
        sums = ops.matmul(ops.ones((1, ops.shape(patches)[0])), patches)  # several times faster than a sum
        mean = ops.matmul(sums / count, weights)[0]
        products = ops.matmul(ops.transpose(patches), patches) / count
        return mean, ops.sum(weights * ops.matmul(products, weights), axis=0) - ops.square(mean)


def _full(values: Any) -> Any:
    return ops.cast(values, "float32")
