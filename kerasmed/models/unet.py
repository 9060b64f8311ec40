"""U-Net (Ronneberger et al. 2015), with batch norm and padded convolutions."""

from collections.abc import Sequence

import keras
from keras import layers

from kerasmed.layers.conv_block import conv_block

WIDTHS = (16, 32, 64, 96, 128)


def build_unet(
    shape: tuple[int | None, int | None, int], *, classes: int, widths: Sequence[int] = WIDTHS
) -> keras.Model:
    """Build a 2D U-Net: an image in, each pixel's logits out.

    The image is halved between one width and the next, so its sides are multiples of 2 ** (len(widths) - 1).
    """
    image = x = keras.Input(shape, name="image")
    skips = []
    for level, width in enumerate(widths[:-1], start=1):
        skips.append(conv_block(x, width, name=f"down{level}"))
        x = layers.MaxPooling2D(name=f"down{level}_pool")(skips[-1])
    x = conv_block(x, widths[-1], name="bottleneck")
    for level, width in reversed(list(enumerate(widths[:-1], start=1))):
        x = layers.Conv2DTranspose(width, 2, 2, name=f"up{level}_enlarge")(x)
        x = conv_block(layers.Concatenate(name=f"up{level}_skip")([skips.pop(), x]), width, name=f"up{level}")
    return keras.Model(image, layers.Conv2D(classes, 1, name="logits")(x), name="unet")
