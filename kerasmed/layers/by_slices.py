"""3D convolution and pooling, computed exactly by 2D operations.

On a processor with AVX2 alone, TensorFlow's 3D kernels are several times slower than its 2D ones, and their
gradients up to a hundred times. These forms are fast with oneDNN and without it.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from kerasmed.layers.stand_ins import with_stand_ins

# Winograd's F(4, 3), as Lavin and Gray (2016) give it: four outputs of three taps from six products, not twelve.
_TO_PRODUCTS = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_TO_KERNELS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], np.float32) / 24
_FROM_PRODUCTS = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_FEWEST_CHANNELS = 16  # with fewer, moving the values costs more than the products save


def with_volumes_by_slices(model: keras.Model) -> keras.Model:
    """A model on the same weights, whose stock 3D convolutions and max pools take these forms."""
    return with_stand_ins(model, _is_usual, BySlices)


def convolve(x: Any, kernel: Any, strides: Sequence[int] = (1, 1, 1)) -> Any:
    """`ops.conv` with "same" padding, for (batch, slices, rows, columns, channels)."""
    _, slices, _, _, channels = x.shape
    if None in tuple(x.shape)[1:]:
        return ops.conv(x, kernel, strides, padding="same")
    suits_winograd = kernel.shape[0] == 3 and tuple(strides) == (1, 1, 1) and channels >= _FEWEST_CHANNELS
    # Its transforms grow with the square of the slices, and would lose most of bfloat16's digits.
    if suits_winograd and 4 <= slices <= 2 * kernel.shape[-1] and keras.backend.standardize_dtype(x.dtype) == "float32":
        return _by_winograd(x, kernel)
    return _with_neighbours_as_channels(x, kernel, strides)


def max_pool(x: Any) -> Any:
    """Halve each side, rounding down."""
    if None in tuple(x.shape)[1:]:
        return ops.max_pool(x, 2, strides=2)
    _, slices, rows, columns, channels = x.shape
    planes = ops.max_pool(ops.reshape(x, (-1, rows, columns, channels)), 2, strides=2)
    stacks = ops.reshape(planes, (-1, slices, rows // 2 * (columns // 2), channels))
    halved = ops.max_pool(stacks, (2, 1), strides=(2, 1))
    return ops.reshape(halved, (-1, slices // 2, rows // 2, columns // 2, channels))


class BySlices(keras.Layer):
    """Stands for a stock layer, whose weights it uses."""

    def __init__(self, layer: layers.Conv3D | layers.MaxPooling3D) -> None:
        super().__init__(dtype=layer.dtype_policy, name=layer.name)
        self.layer = layer

    def build(self, shape: tuple[int | None, ...]) -> None:
        """The layer has its weights already."""

    def call(self, x: Any) -> Any:
        layer = self.layer
        if isinstance(layer, layers.MaxPooling3D):
            return max_pool(x)
        y = convolve(x, ops.cast(layer.kernel, x.dtype), layer.strides)
        return layer.activation(y + ops.cast(layer.bias, x.dtype) if layer.use_bias else y)

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return self.layer.compute_output_shape(shape)


def _is_usual(layer: Any) -> bool:
    if type(layer) not in (layers.Conv3D, layers.MaxPooling3D):
        return False
    if layer.data_format != "channels_last" or layer.activity_regularizer:
        return False
    if isinstance(layer, layers.MaxPooling3D):
        return layer.pool_size == layer.strides == (2, 2, 2) and layer.padding == "valid"
    return layer.padding == "same" and layer.groups == 1 and layer.dilation_rate == (1, 1, 1)


def _with_neighbours_as_channels(x: Any, kernel: Any, strides: Sequence[int]) -> Any:
    taps, stride = kernel.shape[0], strides[0]
    count = math.ceil(x.shape[1] / stride)
    reach = (count - 1) * stride + 1
    missing = max(reach + taps - 1 - x.shape[1], 0)
    padded = ops.pad(x, [[0, 0], [missing // 2, missing - missing // 2], [0, 0], [0, 0], [0, 0]])
    neighbours = ops.concatenate([padded[:, tap : tap + reach : stride] for tap in range(taps)], axis=4)

    planes = ops.reshape(neighbours, (-1, *neighbours.shape[2:]))
    y = ops.conv(planes, ops.concatenate(ops.unstack(kernel), axis=2), tuple(strides[1:]), padding="same")
    return ops.reshape(y, (-1, count, *y.shape[1:]))


def _by_winograd(x: Any, kernel: Any) -> Any:
    """Across the slices alone, where a transform is one matrix product, and each product a 2D convolution."""
    _, slices, rows, columns, channels = x.shape
    tiles, filters = math.ceil(slices / 4), kernel.shape[-1]
    forward = np.zeros((6, tiles, 4 * tiles + 2), np.float32)
    back = np.zeros((4 * tiles, 6, tiles), np.float32)
    for tile in range(tiles):
        forward[:, tile, 4 * tile : 4 * tile + 6] = _TO_PRODUCTS
        back[4 * tile : 4 * tile + 4, :, tile] = _FROM_PRODUCTS
    forward = forward[..., 1 : slices + 1].reshape(-1, slices)  # the rest meet the padding's zeros
    back = back[:slices].reshape(slices, -1)

    mixes = ops.matmul(forward, ops.reshape(x, (-1, slices, rows * columns * channels)))
    kernels = ops.unstack(ops.tensordot(_TO_KERNELS, kernel, 1))
    products = []
    for mix, each in zip(ops.split(mixes, 6, axis=1), kernels, strict=True):
        planes = ops.conv(ops.reshape(mix, (-1, rows, columns, channels)), each, padding="same")
        products.append(ops.reshape(planes, (-1, tiles, rows * columns * filters)))
    return ops.reshape(ops.matmul(back, ops.concatenate(products, axis=1)), (-1, slices, rows, columns, filters))
