"""The pair of convolutions that U-shaped networks are made of."""

from functools import partial

from keras import KerasTensor, layers

batch_norm = partial(layers.BatchNormalization, momentum=0.9, epsilon=1e-5)


def conv_block(
    x: KerasTensor, width: int, *, name: str, count: int = 2, normalised: bool = True, activation: str = "relu"
) -> KerasTensor:
    """`count` 3 × 3 convolutions, each with a batch norm, if `normalised`, and the activation."""
    for number in range(1, count + 1):
        x = layers.Conv2D(
            width,
            3,
            padding="same",
            use_bias=not normalised,
            kernel_initializer="he_normal",
            name=f"{name}_conv{number}",
        )(x)
        if normalised:
            x = batch_norm(name=f"{name}_norm{number}")(x)
        x = layers.Activation(activation, name=f"{name}_{activation}{number}")(x)
    return x
