"""The temporal dilated convolutional network (Guo et al.), and the two plainer ones that it is compared with."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Literal, get_args

import keras
from keras import KerasTensor, layers, ops

from kerasmed.layers.dilated_block import dilated_block
from kerasmed.layers.feature_wise_attention import feature_wise_attention

Block = Literal["tdcn", "tcn", "cnn"]


def build_tdcn(
    shapes: Mapping[str, tuple[int, int]],
    *,
    classes: int,
    widths: Mapping[str, Sequence[int]],
    block: Block = "tdcn",
    paths: int = 2,
    pooling: Literal["max", "average"] = "max",
    attention: bool = True,
) -> keras.Model:
    """Each cue's (frames, channels) in; "logits" and, with attention, each cue's mean weight as "attention" out.

    Every cue needs as many widths, one a block.
    """
    if block not in get_args(Block):
        raise ValueError(f"block must be one of {get_args(Block)}. Received: {block!r}")
    if pooling not in ("max", "average"):
        raise ValueError(f'pooling must be "max" or "average". Received: {pooling!r}')
    cues = {cue: keras.Input(shape, name=cue) for cue, shape in shapes.items()}
    branches = [_branch(x, widths[cue], block, paths, pooling, name=cue) for cue, x in cues.items()]
    x, outputs = ops.concatenate(branches, axis=-1), {}
    if attention:
        x, scales = feature_wise_attention(x, name="attention")
        ends = accumulate((branch.shape[-1] for branch in branches), initial=0)
        means = [ops.mean(scales[:, start:end], axis=1) for start, end in pairwise(ends)]
        outputs["attention"] = ops.stack(means, axis=1)
    outputs["logits"] = layers.Dense(classes, name="logits")(ops.mean(x, axis=1))
    return keras.Model(cues, outputs, name=block)


def _branch(x: KerasTensor, widths: Sequence[int], block: Block, paths: int, pooling: str, *, name: str) -> KerasTensor:
    for stage, width in enumerate(widths, start=1):
        if block == "tdcn":
            x = dilated_block(x, width, paths=paths, name=f"{name}_block{stage}")
        elif block == "tcn":
            x = _causal_block(x, width, dilation=2 ** (stage - 1))
        else:
            x = layers.Conv1D(width, 3, padding="same", activation="relu")(x)
        if stage < len(widths):
            x = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=f"{name}_norm{stage}")(x)
            x = (layers.MaxPooling1D if pooling == "max" else layers.AveragePooling1D)(2)(x)
    return x


def _causal_block(x: KerasTensor, width: int, *, dilation: int) -> KerasTensor:
    """The residual block of a plain TCN (Bai et al. 2018)."""
    residual = layers.Conv1D(width, 1)(x)
    for _ in range(2):
        x = layers.Conv1D(width, 3, padding="causal", dilation_rate=dilation, activation="relu")(x)
    return layers.ReLU()(x + residual)
