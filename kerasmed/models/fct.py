"""The Fully Convolutional Transformer (Tragakis et al., WACV 2023)."""

from dataclasses import dataclass
from functools import partial

import keras
from keras import KerasTensor, layers

from kerasmed.layers.conv_attention import conv_attention
from kerasmed.layers.conv_block import batch_norm, conv_block
from kerasmed.layers.wide_focus import wide_focus


@dataclass(frozen=True)
class Design:
    """An FCT's sizes, from the finest layer to the bottleneck, and the parts that the paper's ablations remove."""

    widths: tuple[int, ...]
    heads: tuple[int, ...]
    lean: bool = False  # ours, for short training on a CPU; docs/segmentation.md lists the differences
    branches: int = 3
    skips: bool = True
    pyramid: bool = True
    supervised: int = 3  # how many scales have an output


PRESETS = {
    "compact": Design((16, 32, 64, 96, 128), (1, 2, 2, 2, 2), lean=True),
    "small": Design((16, 32, 64, 128, 384), (2, 4, 8, 12, 16)),  # as the paper's text has it
    "large": Design((32, 64, 128, 256, 512), (2, 2, 2, 2, 2)),  # as the authors' notebook has it
}
LEAN_KEYS = 36
LEAN_RESIDUAL = 0.25  # damped branches let the plain path learn first


def build_fct(shape: tuple[int, int, int], *, classes: int, design: Design, training: bool = True) -> keras.Model:
    """Build FCT: an image in, and out a list of logits at full size, half size and so on.

    Every layer halves the image, so its sides are multiples of 2 ** len(design.widths). Without `training`
    the network has the same named weights, but only the full-size output, no dropout and no recomputation.
    """
    if any(side % 2 ** len(design.widths) for side in shape[:2]):
        raise ValueError(f"the image's sides must be multiples of {2 ** len(design.widths)}; received {shape[:2]}")
    blocks, depth = _Blocks(design, training), len(design.widths)
    image = scaled = x = keras.Input(shape, name="image")
    stems, encoded = [], []
    for level in range(depth):
        name = f"down{level + 1}"
        # The first layer has no norm: over one channel, a layer norm would erase a grey image.
        x = blocks.entry(x, name) if level else x
        if design.pyramid and 0 < level < depth - 1:
            scaled = layers.AveragePooling2D(2, name=f"{name}_image")(scaled)
            x = layers.Concatenate()([blocks.convolve(scaled, x.shape[-1], 3, f"{name}_pyramid"), x])
        stems.append(blocks.stem(x, level, name))
        x = blocks.transformer(layers.MaxPooling2D(name=f"{name}_pool")(stems[-1]), level, name)
        encoded.append(x)
    outputs = []
    for level in reversed(range(depth - 1)):
        name = f"up{level + 1}"
        x = blocks.enlarge(blocks.entry(x, name), level, name)
        x = layers.Concatenate()([encoded[level], x]) if design.skips else x
        x = blocks.transformer(blocks.stem(x, level, name), level, name)
        if level < (design.supervised if training else 1):
            outputs.append(blocks.head(x, stems[level], level, classes, f"out{level + 1}"))
    return keras.Model(image, outputs[::-1], name="fct")


class _Blocks:
    """The pieces of an FCT layer, as the design has them."""

    def __init__(self, design: Design, training: bool) -> None:
        self.design, self.lean, self.training = design, design.lean, training
        self.activation = "relu" if design.lean else "gelu"
        self.norm = batch_norm if design.lean else partial(layers.LayerNormalization, epsilon=1e-5)
        self.pair = partial(conv_block, normalised=design.lean, activation=self.activation)
        self.drops = training and not design.lean

    def convolve(self, x: KerasTensor, width: int, size: int, name: str) -> KerasTensor:
        return layers.Conv2D(width, size, padding="same", activation=self.activation, name=name)(x)

    def entry(self, x: KerasTensor, name: str) -> KerasTensor:
        return x if self.lean else self.norm(name=f"{name}_entry")(x)

    def stem(self, x: KerasTensor, level: int, name: str) -> KerasTensor:
        x = self.pair(x, self.design.widths[level], name=name)
        return layers.Dropout(0.3)(x) if self.drops else x

    def enlarge(self, x: KerasTensor, level: int, name: str) -> KerasTensor:
        if self.lean:
            return layers.Conv2DTranspose(self.design.widths[level], 2, 2, name=f"{name}_enlarge")(x)
        return self.convolve(layers.UpSampling2D()(x), self.design.widths[level], 2, f"{name}_enlarge")

    def transformer(self, x: KerasTensor, level: int, name: str) -> KerasTensor:
        """Convolutional attention, then Wide-Focus, with a residual connection around each."""
        width, heads = self.design.widths[level], self.design.heads[level]
        attended = conv_attention(
            x,
            heads=heads,
            head_width=width // heads if self.lean else width,
            norm=self.norm,
            most_keys=LEAN_KEYS if self.lean else None,
            recompute=self.training,
            name=f"{name}_attention",
        )
        x = x + (LEAN_RESIDUAL * attended if self.lean else self.convolve(attended, width, 3, f"{name}_attended"))
        focused = wide_focus(
            self.norm(name=f"{name}_focus_norm")(x),
            branches=self.design.branches,
            activation=self.activation,
            dropout=0.1 if self.drops else 0.0,
            name=f"{name}_focus",
        )
        return x + (LEAN_RESIDUAL * focused if self.lean else focused)

    def head(self, x: KerasTensor, stem: KerasTensor, level: int, classes: int, name: str) -> KerasTensor:
        """Logits at twice the size of `x`, which is the size of the encoder's `stem`."""
        width = self.design.widths[level]
        if not self.lean:
            x = self.pair(self.entry(layers.UpSampling2D()(x), name), width, name=name)
        elif level:
            return layers.Conv2DTranspose(classes, 2, 2, name=f"{name}_logits")(x)
        else:  # the published network has no skip at full size, where the edges are
            x = self.enlarge(x, level, name)
            x = self.pair(x + stem if self.design.skips else x, width, count=1, name=name)
        return layers.Conv2D(classes, 1, name=f"{name}_logits")(x)
