"""The encoder and decoder that autoencoders and f-AnoGAN are made of."""

import math

import keras
from keras import layers

from kerasmed.layers.conv_block import batch_norm

WIDTHS = (24, 48, 96, 128)
SHRINK = 2 ** len(WIDTHS)


def build_encoder(
    shape: tuple[int, int, int], *, outputs: int, spatial: bool = True, normalised: bool = True
) -> keras.Model:
    """An image in; out, a code of `outputs` numbers for each 16 × 16 cell or, unless `spatial`, for the whole."""
    image = x = keras.Input(shape, name="image")
    for level, width in enumerate(WIDTHS, start=1):
        x = layers.Conv2D(width, 4, 2, padding="same", use_bias=not normalised, name=f"down{level}")(x)
        x = batch_norm(name=f"down{level}_norm")(x) if normalised else x
        x = layers.LeakyReLU(0.2, name=f"down{level}_features")(x)
    code = layers.Dense(outputs, name="code", dtype="float32")(x if spatial else layers.Flatten()(x))
    return keras.Model(image, code, name="encoder")


def build_decoder(shape: tuple[int, int, int], *, inputs: int, spatial: bool = True) -> keras.Model:
    """A code in, an image of `shape` from 0 to 1 out."""
    cells = (shape[0] // SHRINK, shape[1] // SHRINK)
    code = x = keras.Input((*cells, inputs) if spatial else (inputs,), name="code")
    if spatial:
        x = layers.Conv2D(WIDTHS[-1], 3, padding="same", use_bias=False, name="entry")(x)
    else:
        x = layers.Dense(math.prod(cells) * WIDTHS[-1], use_bias=False, name="entry")(x)
        x = layers.Reshape((*cells, WIDTHS[-1]))(x)
    for level, width in reversed(list(enumerate((shape[2], *WIDTHS[:-1]), start=1))):
        x = layers.LeakyReLU(0.2)(batch_norm(name=f"up{level}_norm")(x))
        x = layers.Conv2DTranspose(width, 4, 2, padding="same", name=f"up{level}")(x)
    return keras.Model(code, layers.Activation("sigmoid", dtype="float32")(x), name="decoder")
