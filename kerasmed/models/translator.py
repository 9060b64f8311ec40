"""A generator and a discriminator built on the residual image-transformation network (Johnson et al. 2016)."""

from dataclasses import dataclass

import keras
from keras import KerasTensor, layers

from kerasmed.layers.conv_block import batch_norm


@dataclass(frozen=True)
class Design:
    width: int = 32
    blocks: int = 5
    outer_kernel: int = 9
    skip: bool = False  # ours: a path at full size, so that short training need not squeeze edges through the middle


def build_generator(shape: tuple[int, int, int], *, channels: int, design: Design) -> keras.Model:
    """A tissue map in, an image from 0 to 1 out. The sides are multiples of 4."""
    tissues = keras.Input(shape, name="tissues")
    x = stem = _convolve(tissues, design.width, design.outer_kernel, 1, "stem")
    x = _body(x, design, normalised=True)
    for number, width in enumerate((2 * design.width, design.width), start=1):
        x = layers.Conv2DTranspose(width, 3, 2, padding="same", use_bias=False, name=f"up{number}")(x)
        x = layers.ReLU()(batch_norm(name=f"up{number}_norm")(x))
    x = stem + 0.25 * x if design.skip else x
    x = layers.Conv2D(channels, design.outer_kernel, padding="same", kernel_initializer="zeros", name="paint")(x)
    return keras.Model(tissues, layers.Activation("sigmoid", dtype="float32")(x), name="generator")


def build_discriminator(shape: tuple[int, int, int], *, design: Design) -> keras.Model:
    """An image alone in; out, for each patch, the logit that it is real."""
    image = keras.Input(shape, name="image")
    # With batch norm it could tell a real batch from a generated one by the statistics alone.
    x = _convolve(image, design.width, design.outer_kernel, 1, "stem", normalised=False)
    x = _body(x, design, normalised=False)
    return keras.Model(image, layers.Conv2D(1, 3, name="verdict", dtype="float32")(x), name="discriminator")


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
