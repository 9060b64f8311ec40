"""A generator and a discriminator built on the residual image-transformation network (Johnson et al. 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
from keras import KerasTensor, layers

from kerasmed.layers.conv_block import batch_norm
from kerasmed.layers.padding import crop_to, pad_to_multiple
from kerasmed.models.arguments import preset_or_own, require_axes


@dataclass(frozen=True)
class Design:
    """The sizes of a generator or a discriminator. The defaults are the paper's.

    Args:
        width: the channels at full size. They double at half size, and again at a quarter.
        blocks: the residual blocks at a quarter of the size.
        outer_kernel: the side of the first and the last convolution.
        skip: a generator's path at full size, so that short training need not squeeze edges through the middle.

    Example:
        >>> build_generator((32, 32, 3), channels=1, design=TranslatorDesign(width=8, blocks=1)).output_shape
        (None, 32, 32, 1)
    """

    width: int = 32
    blocks: int = 5
    outer_kernel: int = 9
    skip: bool = False


GENERATORS = {"compact": Design(width=16, blocks=2, outer_kernel=3, skip=True), "paper": Design()}
DISCRIMINATORS = {"compact": Design(width=8, blocks=1, outer_kernel=3), "paper": Design()}


def build_generator(
    shape: Sequence[int | None],
    *,
    channels: int,
    preset: str | None = None,
    design: Design | None = None,
    name: str = "generator",
) -> keras.Model:
    """Build the network that draws an image from a map of tissues, or from another image.

    Args:
        shape: the input's (rows, columns, channels). Sides that are None must be multiples of 4 in every batch.
        channels: the output's channels.
        preset: "compact", the default, or "paper".
        design: a `TranslatorDesign`, in place of a preset.
        name: the model's name.

    Shapes:
        (batch, rows, columns, any channels) in; float32 values from 0 to 1, (batch, rows, columns, channels), out.

    Example:
        >>> model = build_generator((80, 96, 3), channels=1)
        >>> model.compile("adam", "mean_absolute_error")
        >>> model.output_shape
        (None, 80, 96, 1)
    """
    require_axes(shape, "rows", "columns", "channels")
    design = preset_or_own(GENERATORS, preset, default="compact", design=design)

    tissues = keras.Input(tuple(shape), name="tissues")
    x = stem = _convolve(pad_to_multiple(tissues, 4), design.width, design.outer_kernel, 1, "stem")
    x = _body(x, design, normalised=True)
    for number, width in enumerate((2 * design.width, design.width), start=1):
        x = layers.Conv2DTranspose(width, 3, 2, padding="same", use_bias=False, name=f"up{number}")(x)
        x = layers.ReLU()(batch_norm(name=f"up{number}_norm")(x))
    x = stem + 0.25 * x if design.skip else x
    x = layers.Conv2D(channels, design.outer_kernel, padding="same", kernel_initializer="zeros", name="paint")(x)
    image = layers.Activation("sigmoid", dtype="float32")(crop_to(x, shape[:-1]))
    return keras.Model(tissues, image, name=name)


def build_discriminator(
    shape: Sequence[int | None],
    *,
    preset: str | None = None,
    design: Design | None = None,
    name: str = "discriminator",
) -> keras.Model:
    """Build the network that judges each patch of an image to be real or generated.

    Args:
        shape: (rows, columns, channels), with sides of 9 pixels or more.
        preset: "compact", the default, or "paper".
        design: a `TranslatorDesign`, in place of a preset.
        name: the model's name.

    Shapes:
        (batch, rows, columns, channels) in. Out comes each patch's float32 logit of being real, as
        (batch, rows / 4 - 2, columns / 4 - 2, 1).

    Example:
        >>> model = build_discriminator((80, 96, 1))
        >>> model.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))
        >>> model.output_shape
        (None, 18, 22, 1)
    """
    require_axes(shape, "rows", "columns", "channels")
    design = preset_or_own(DISCRIMINATORS, preset, default="compact", design=design)

    image = keras.Input(tuple(shape), name="image")
    # With batch norm it could tell a real batch from a generated one by the statistics alone.
    x = _convolve(image, design.width, design.outer_kernel, 1, "stem", normalised=False)
    x = _body(x, design, normalised=False)
    return keras.Model(image, layers.Conv2D(1, 3, name="verdict", dtype="float32")(x), name=name)


def _body(x: KerasTensor, design: Design, *, normalised: bool) -> KerasTensor:
    for number, width in enumerate((2 * design.width, 4 * design.width), start=1):
        x = _convolve(x, width, 3, 2, f"down{number}", normalised=normalised)
    for number in range(1, design.blocks + 1):
        change = _convolve(x, width, 3, 1, f"block{number}_first", normalised=normalised)
        x = x + _convolve(change, width, 3, 1, f"block{number}_second", normalised=normalised, activated=False)
    return x


def _convolve(
    x: KerasTensor, width: int, size: int, stride: int, name: str, *, normalised: bool = True, activated: bool = True
) -> KerasTensor:
    x = layers.Conv2D(width, size, stride, padding="same", use_bias=not normalised, name=name)(x)
    x = batch_norm(name=f"{name}_norm")(x) if normalised else x
    return layers.ReLU(negative_slope=0.0 if normalised else 0.2)(x) if activated else x
