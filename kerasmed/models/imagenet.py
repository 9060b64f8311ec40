"""What the ImageNet backbones share: the input scaling that goes with each source of weights."""

from collections.abc import Sequence
from typing import Literal

import keras
import numpy as np
from keras import layers

Origin = Literal["torch", "keras"]  # who trained the weights that the network is built to hold

_MEAN, _SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def image_input(shape: Sequence[int | None]) -> keras.KerasTensor:
    """An RGB image, unless the shape gives one channel."""
    rows, columns, *channels = shape
    return keras.Input((rows, columns, *(channels or [3])), name="image")


def standardise(image: keras.KerasTensor, *, caffe: bool = False) -> keras.KerasTensor:
    """From RGB or grey between 0 and 1 to what the weights were trained on."""
    if image.shape[-1] == 1:
        image = layers.Concatenate(name="rgb")([image] * 3)
    if caffe:
        return layers.Rescaling(255.0, [-103.939, -116.779, -123.68], name="scale")(keras.ops.flip(image, axis=-1))
    return layers.Rescaling((1 / _SPREAD).tolist(), (-_MEAN / _SPREAD).tolist(), name="scale")(image)


def convolution(x: keras.KerasTensor, width: int, kernel: int, name: str, stride: int = 1) -> keras.KerasTensor:
    """Padded evenly on both sides, which "same" is not when it strides."""
    if stride > 1 and kernel > 1:
        x = layers.ZeroPadding2D(kernel // 2, name=f"{name}_pad")(x)
    return layers.Conv2D(width, kernel, stride, "valid" if stride > 1 else "same", use_bias=False, name=name)(x)


def norm(x: keras.KerasTensor, name: str) -> keras.KerasTensor:
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=name)(x)


def stem(x: keras.KerasTensor) -> keras.KerasTensor:
    """The first layers of both ResNet and DenseNet."""
    x = layers.ReLU()(norm(convolution(x, 64, 7, "conv1_conv", stride=2), "conv1_bn"))
    return layers.MaxPooling2D(3, 2, name="pool1")(layers.ZeroPadding2D(1)(x))
