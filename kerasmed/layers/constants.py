"""Fixed arrays in a model, held as frozen weights of stock layers, which save far smaller than constants."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers


def frozen_einsum(x: keras.KerasTensor, equation: str, kernel: np.ndarray, name: str) -> keras.KerasTensor:
    """`einsum(equation, x, kernel)`, where the first axis of `x` and of the result is the batch."""
    left, right, result = equation.replace("->", ",").split(",")
    sizes = dict(zip(left, x.shape, strict=True)) | dict(zip(right, kernel.shape, strict=True))
    shape = tuple(sizes[axis] for axis in result[1:])
    layer = layers.EinsumDense(equation, shape, kernel_initializer="zeros", trainable=False, name=name)
    output = layer(x)
    layer.set_weights([kernel])
    return output


def weighted_sums(x: keras.KerasTensor, weights: Sequence[np.ndarray], name: str) -> keras.KerasTensor:
    """For each case, the sum of its values times each array of weights."""
    kernel = np.reshape(weights, (len(weights), -1)).T
    return frozen_einsum(layers.Flatten()(x), "ab,bc->ac", kernel, name)


def names_of(positions: keras.KerasTensor, names: Sequence[str]) -> keras.KerasTensor:
    # The token for an unknown position must not be one of the names.
    unknown = "?" * (1 + max(map(len, names)))
    return layers.StringLookup(vocabulary=list(names), invert=True, num_oov_indices=0, oov_token=unknown)(positions)
