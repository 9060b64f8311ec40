"""ResNet50 (He et al. 2016)."""

from collections.abc import Sequence

import keras
from keras import layers

from kerasmed.models.imagenet import Origin, convolution, image_input, norm, standardise, stem

STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))  # width and blocks


def build_resnet50(shape: Sequence[int | None], *, stages: int = 4, origin: Origin = "torch") -> keras.Model:
    """An image from 0 to 1 in; the feature map after `stages` stages out, 2 ** (stages + 1) times smaller."""
    image = image_input(shape)
    x = stem(standardise(image, caffe=origin == "keras"))
    for stage, (width, blocks) in enumerate(STAGES[:stages], start=2):
        for block in range(1, blocks + 1):
            stride = 2 if block == 1 and stage > 2 else 1
            x = _bottleneck(x, width, stride, origin, f"conv{stage}_block{block}")
    return keras.Model(image, x, name="resnet50")


def _bottleneck(x: keras.KerasTensor, width: int, stride: int, origin: Origin, name: str) -> keras.KerasTensor:
    def unit(x: keras.KerasTensor, index: int, width: int, kernel: int, stride: int) -> keras.KerasTensor:
        return norm(convolution(x, width, kernel, f"{name}_{index}_conv", stride), f"{name}_{index}_bn")

    shortcut = x if x.shape[-1] == 4 * width else unit(x, 0, 4 * width, 1, stride)
    first, second = (stride, 1) if origin == "keras" else (1, stride)
    x = layers.ReLU()(unit(x, 1, width, 1, first))
    x = layers.ReLU()(unit(x, 2, width, 3, second))
    return layers.ReLU(name=f"{name}_out")(layers.Add()([unit(x, 3, 4 * width, 1, 1), shortcut]))
