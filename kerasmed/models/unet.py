"""U-Net (Ronneberger et al. 2015), with batch norm and padded convolutions."""

from collections.abc import Sequence

import keras
from keras import layers

from kerasmed.layers.conv_block import conv_block
from kerasmed.layers.padding import crop_to, pad_to_multiple
from kerasmed.models.arguments import preset_or_own, require_axes

PRESETS: dict[str, Sequence[int]] = {"compact": (16, 32, 64, 96, 128), "paper": (64, 128, 256, 512, 1024)}


def build_unet(
    shape: Sequence[int | None],
    *,
    classes: int,
    preset: str | None = None,
    widths: Sequence[int] | None = None,
    name: str = "unet",
) -> keras.Model:
    """Build a U-Net: an image in, each pixel's logits out.

    Args:
        shape: (rows, columns, channels). Rows and columns may be None, and must then be multiples of
            2 ** (len(widths) - 1) in every batch. Known sides may have any length.
        classes: the output's channels: one a class, the background included, or 1 for a foreground alone.
        preset: "compact", the default, or "paper".
        widths: in place of a preset, each level's channels. The image is halved from one level to the next.
        name: the model's name.

    Shapes:
        (batch, rows, columns, channels) in; float32 logits, (batch, rows, columns, classes), out.

    Example:
        >>> model = build_unet((50, 64, 1), classes=3, widths=(8, 16, 32))
        >>> model.compile("adam", kerasmed.losses.DiceCELoss())
        >>> model.output_shape
        (None, 50, 64, 3)
    """
    require_axes(shape, "rows", "columns", "channels")
    widths = preset_or_own(PRESETS, preset, default="compact", widths=widths)
    levels = list(enumerate(widths[:-1], start=1))

    image = keras.Input(tuple(shape), name="image")
    x = pad_to_multiple(image, 2 ** len(levels))
    skips = []
    for level, width in levels:
        skips.append(conv_block(x, width, name=f"down{level}"))
        x = layers.MaxPooling2D(name=f"down{level}_pool")(skips[-1])
    x = conv_block(x, widths[-1], name="bottleneck")
    for level, width in reversed(levels):
        x = layers.Conv2DTranspose(width, 2, 2, name=f"up{level}_enlarge")(x)
        x = conv_block(layers.Concatenate(name=f"up{level}_skip")([skips.pop(), x]), width, name=f"up{level}")
    logits = crop_to(layers.Conv2D(classes, 1, name="logits")(x), shape[:-1])
    return keras.Model(image, layers.Activation("linear", dtype="float32", name="mask")(logits), name=name)
