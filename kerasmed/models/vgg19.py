"""VGG19 (Simonyan and Zisserman 2015), without its dense layers."""

from collections.abc import Sequence

import keras
from keras import layers

from kerasmed.models.imagenet import Origin, image_input, standardise

BLOCKS = ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4))  # width and convolutions


def build_vgg19(shape: Sequence[int | None], *, stages: int = 4, origin: Origin = "torch") -> keras.Model:
    """An image from 0 to 1 in; the feature map after `stages` stages out, 2 ** (stages + 1) times smaller."""
    image = image_input(shape)
    x = standardise(image, caffe=origin == "keras")
    for block, (width, count) in enumerate(BLOCKS[: stages + 1], start=1):
        for index in range(1, count + 1):
            x = layers.Conv2D(width, 3, padding="same", activation="relu", name=f"block{block}_conv{index}")(x)
        x = layers.MaxPooling2D(2, name=f"block{block}_pool")(x)
    return keras.Model(image, x, name="vgg19")
