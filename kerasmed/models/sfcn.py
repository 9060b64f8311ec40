"""The Simple Fully Convolutional Network (Peng et al. 2021)."""

from collections.abc import Sequence
from typing import Literal, get_args

import keras
import numpy as np
from keras import layers

from kerasmed.layers.pool_first import NORM, PoolFirst
from kerasmed.layers.precision import convolution_dtype, pooling_dtype
from kerasmed.models.arguments import preset_or_own, require_axes, require_one_of

PAPER_WIDTHS = (32, 64, 128, 256, 256, 64)
PRESETS: dict[str, Sequence[int]] = {"paper": PAPER_WIDTHS, "compact": (32, 64, 64)}

Form = Literal["published", "reordered", "pooled"]


def build_sfcn(
    shape: Sequence[int | None],
    *,
    bins: int,
    preset: str | None = None,
    widths: Sequence[int] | None = None,
    dropout: float = 0.5,
    form: Form = "published",
    name: str = "sfcn",
) -> keras.Model:
    """Build the Simple Fully Convolutional Network: a volume in, the logits of age bins or of classes out.

    Args:
        shape: (x, y, z, channels).
        bins: the number of age bins, or of classes.
        preset: "paper", the default, for 1 mm voxels; or "compact", for 8 mm.
        widths: in place of a preset, each block's channels. Every block but the last halves the volume.
        dropout: the share of features that training drops before the last layer.
        form: "published" is convolution, norm, pool. "reordered" is the same in every way, but trains faster,
            through a layer of our own. "pooled" is convolution, pool, norm, in stock layers: it predicts exactly
            the same, fastest of all, but trains on the statistics of the pooled values. This module's
            `get_weights` and `set_weights` go between the three.
        name: the model's name.

    Shapes:
        (batch, x, y, z, channels) in; float32 logits, (batch, bins), out.

    Example:
        >>> bins = np.arange(42.5, 82)
        >>> model = build_sfcn((20, 24, 20, 1), bins=len(bins), preset="compact")
        >>> model.compile("adam", kerasmed.losses.AgeBinLoss(bins))
        >>> model.output_shape
        (None, 40)
    """
    require_axes(shape, "x", "y", "z", "channels")
    require_one_of("form", form, get_args(Form))
    widths = preset_or_own(PRESETS, preset, default="paper", widths=widths)
    least = 2 ** (len(widths) - 1)
    if any(side and side < least for side in shape[:-1]):
        raise ValueError(
            f"With {len(widths)} blocks, every side must have at least {least} voxels. Pass fewer widths, or "
            f'preset="compact". Received: shape={tuple(shape)}'
        )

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
    size = 3 if pool else 1
    dtype = convolution_dtype(x.shape, size)
    if pool and form == "reordered":
        return layers.ReLU()(PoolFirst(width, dtype=dtype, name=name)(x))
    pooled = form == "pooled"
    x = layers.Conv3D(width, size, padding="same", use_bias=not pooled, dtype=dtype, name=f"{name}_conv")(x)
    rising = keras.constraints.NonNeg() if pooled else None
    steps = [layers.BatchNormalization(**NORM, gamma_constraint=rising, name=f"{name}_norm")]
    if pool:
        steps.insert(0 if pooled else 1, layers.MaxPooling3D(dtype=pooling_dtype()))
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
