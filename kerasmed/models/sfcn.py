"""The Simple Fully Convolutional Network (Peng et al. 2021)."""

from collections.abc import Sequence
from typing import Literal, get_args

import keras
import numpy as np
from keras import layers

from kerasmed.layers.pool_first import NORM, PoolFirst

PAPER_WIDTHS = (32, 64, 128, 256, 256, 64)

Form = Literal["published", "reordered", "pooled"]


def build_sfcn(
    shape: Sequence[int],
    *,
    bins: int,
    widths: Sequence[int] = PAPER_WIDTHS,
    dropout: float = 0.5,
    form: Form = "published",
    name: str = "sfcn",
) -> keras.Model:
    """A volume of (x, y, z, channels) in, the logits of the bins out. Each width but the last halves the volume.

    Args:
        form: "published" is convolution, norm, pool. "reordered" is the same in every way, but trains faster,
            through a layer of our own. "pooled" is convolution, pool, norm, in stock layers: it predicts exactly
            the same, fastest of all, but trains on the statistics of the pooled values.
            `get_weights` and `set_weights` below go between the three.
    """
    if form not in get_args(Form):
        raise ValueError(f"form must be one of {get_args(Form)}. Received: {form!r}")
    volume = x = keras.Input(tuple(shape), name="volume")
    for stage, width in enumerate(widths[:-1], start=1):
        x = _block(x, width, form, pool=True, name=f"stage{stage}")
    x = _block(x, widths[-1], form, pool=False, name="mix")
    x = layers.GlobalAveragePooling3D(dtype="float32", name="features")(x)
    if dropout:
        x = layers.Dropout(dropout, dtype="float32")(x)
    return keras.Model(volume, layers.Dense(bins, dtype="float32", name="logits")(x), name=name)


def get_weights(sfcn: keras.Model) -> list[np.ndarray]:
    """The weights of any form, as the published one holds them: six for each block, then the head's two."""
    weights = sfcn.get_weights()
    if _is_pooled(sfcn):
        for start in range(len(weights) - 7, -1, -5):
            weights.insert(start + 1, np.zeros_like(weights[start + 1]))
    return weights


def set_weights(sfcn: keras.Model, weights: Sequence[np.ndarray]) -> None:
    """Give any form the published form's weights."""
    if _is_pooled(sfcn):
        blocks = (_rising(*weights[start : start + 6]) for start in range(0, len(weights) - 2, 6))
        weights = [*(values for block in blocks for values in block), *weights[-2:]]
    sfcn.set_weights(weights)


def _block(x: keras.KerasTensor, width: int, form: Form, *, pool: bool, name: str) -> keras.KerasTensor:
    if pool and form == "reordered":
        return layers.ReLU()(PoolFirst(width, name=name)(x))
    pooled = form == "pooled"
    x = layers.Conv3D(width, 3 if pool else 1, padding="same", use_bias=not pooled, name=f"{name}_conv")(x)
    rising = keras.constraints.NonNeg() if pooled else None
    steps = [layers.BatchNormalization(**NORM, gamma_constraint=rising, name=f"{name}_norm")]
    if pool:
        steps.insert(0 if pooled else 1, layers.MaxPooling3D())
    for step in steps:
        x = step(x)
    return layers.ReLU()(x)


def _is_pooled(sfcn: keras.Model) -> bool:
    return not sfcn.get_layer("mix_conv").use_bias


def _rising(*block: np.ndarray) -> list[np.ndarray]:
    """The same block with no bias, and no norm that falls as its input rises."""
    kernel, bias, gamma, beta, mean, variance = block
    sign = np.where(gamma < 0, -1, 1).astype(np.float32)
    return [kernel * sign, gamma * sign, beta, (mean - bias) * sign, variance]
