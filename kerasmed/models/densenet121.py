"""DenseNet121 (Huang et al. 2017)."""

from collections.abc import Sequence

import keras
from keras import layers

from kerasmed.models.imagenet import Origin, convolution, image_input, norm, standardise, stem

BLOCKS = (6, 12, 24, 16)
GROWTH = 32


def build_densenet121(shape: Sequence[int | None], *, stages: int = 4, origin: Origin = "torch") -> keras.Model:
    """An image from 0 to 1 in; the feature map after `stages` stages out, 2 ** (stages + 1) times smaller.

    Weights of either origin fit the same network.
    """
    image = image_input(shape)
    x = stem(standardise(image))
    for stage, blocks in enumerate(BLOCKS[:stages], start=2):
        if stage > 2:
            x = layers.AveragePooling2D(2)(convolution(x, x.shape[-1] // 2, 1, f"pool{stage - 1}_conv"))
        for block in range(1, blocks + 1):
            x = _dense_layer(x, f"conv{stage}_block{block}")
        x = layers.ReLU()(norm(x, f"pool{stage}_bn" if stage < 5 else "bn"))
    return keras.Model(image, x, name="densenet121")


def _dense_layer(x: keras.KerasTensor, name: str) -> keras.KerasTensor:
    new = convolution(layers.ReLU()(norm(x, f"{name}_0_bn")), 4 * GROWTH, 1, f"{name}_1_conv")
    new = convolution(layers.ReLU()(norm(new, f"{name}_1_bn")), GROWTH, 3, f"{name}_2_conv")
    return layers.Concatenate()([x, new])
