"""The temporal dilated convolutional network (Guo et al.), and the two plainer ones that it is compared with."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Literal, get_args

import keras
from keras import KerasTensor, layers, ops

from kerasmed.layers.dilated_block import dilated_block
from kerasmed.layers.feature_wise_attention import feature_wise_attention
from kerasmed.models.arguments import preset_or_own, require_axes, require_one_of

Block = Literal["tdcn", "tcn", "cnn"]
Widths = Sequence[int] | Mapping[str, Sequence[int]]

# Each block's channels, for the wide cues and for the others.
PRESETS: dict[str, dict[str, Sequence[int]]] = {
    "compact": {"wide": (16, 16), "narrow": (16, 16)},
    "paper": {"wide": (256, 256, 128, 64, 64), "narrow": (128, 64, 256, 128, 64)},
}
WIDE_CUE = 100  # channels; landmarks and HOG have more, and pose, gaze and action units fewer


def build_tdcn(
    shapes: Mapping[str, tuple[int | None, int]],
    *,
    classes: int,
    preset: str | None = None,
    widths: Widths | None = None,
    block: Block = "tdcn",
    paths: int = 2,
    pooling: Literal["max", "average"] = "max",
    attention: bool = True,
    return_attention: bool = False,
    name: str | None = None,
) -> keras.Model:
    """Build the temporal dilated convolutional network: sequences in, one branch each, and the logits of classes out.

    Args:
        shapes: each cue's name and its (frames, channels). All cues have as many frames, which may be None.
        classes: the number of classes.
        preset: "compact", the default, or "paper", whose branches are wider for cues of over 100 channels.
        widths: in place of a preset, each block's channels, for all cues or by cue. Every cue needs as many blocks.
        block: "tdcn", or a baseline: "tcn", a plain temporal convolutional network, or "cnn".
        paths: the parallel convolutions in each stage of a TDCN block.
        pooling: "max" or "average", which halves the frames between blocks.
        attention: whether the branches are fused by feature-wise attention.
        return_attention: give a dictionary of "logits" and "attention", each cue's mean weight as (batch, cues).
        name: the model's name. By default, the block's.

    Shapes:
        A dictionary of (batch, frames, channels) in; float32 logits, (batch, classes), out.

    Example:
        >>> model = build_tdcn({"landmarks": (128, 136), "pose": (128, 6)}, classes=2)
        >>> model.compile("adam", keras.losses.CategoricalCrossentropy(from_logits=True))
        >>> model.output_shape
        (None, 2)
    """
    require_one_of("block", block, get_args(Block))
    require_one_of("pooling", pooling, ("max", "average"))
    if return_attention and not attention:
        raise ValueError("return_attention needs attention. Received: attention=False")
    by_cue = _widths_by_cue(shapes, preset, widths)

    cues = {cue: keras.Input(shape, name=cue) for cue, shape in shapes.items()}
    branches = [_branch(x, by_cue[cue], block, paths, pooling, name=cue) for cue, x in cues.items()]
    x = ops.concatenate(branches, axis=-1)
    if attention:
        x, scales = feature_wise_attention(x, name="attention")
    logits = layers.Dense(classes, dtype="float32", name="logits")(ops.mean(x, axis=1))
    if not return_attention:
        return keras.Model(cues, logits, name=name or block)

    ends = accumulate((branch.shape[-1] for branch in branches), initial=0)
    means = [ops.mean(scales[:, start:end], axis=1) for start, end in pairwise(ends)]
    return keras.Model(cues, {"attention": ops.stack(means, axis=1), "logits": logits}, name=name or block)


def _widths_by_cue(
    shapes: Mapping[str, tuple[int | None, int]], preset: str | None, widths: Widths | None
) -> Mapping[str, Sequence[int]]:
    if not isinstance(shapes, Mapping) or not shapes:
        raise ValueError(f'shapes must name each cue, as in {{"pose": (128, 6)}}. Received: shapes={shapes}')
    for shape in shapes.values():
        require_axes(shape, "frames", "channels")
    kinds = {cue: "wide" if channels > WIDE_CUE else "narrow" for cue, (_, channels) in shapes.items()}
    presets: dict[str, Widths] = {
        name: {cue: sizes[kind] for cue, kind in kinds.items()} for name, sizes in PRESETS.items()
    }

    chosen = preset_or_own(presets, preset, default="compact", widths=widths)
    by_cue = chosen if isinstance(chosen, Mapping) else dict.fromkeys(shapes, chosen)
    if shapes.keys() - by_cue.keys() or len({len(by_cue[cue]) for cue in shapes}) > 1:
        raise ValueError(f"widths must give each of {list(shapes)} as many blocks. Received: widths={widths}")
    return by_cue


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
