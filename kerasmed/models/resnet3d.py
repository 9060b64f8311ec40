"""ResNet (He et al. 2016) with 3D convolutions, which SFCN is compared with."""

from collections.abc import Sequence

import keras
from keras import layers

from kerasmed.layers.pool_first import NORM
from kerasmed.layers.precision import convolution_dtype, pooling_dtype
from kerasmed.models.arguments import require_axes, require_one_of

BLOCKS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def build_resnet3d(
    shape: Sequence[int], *, bins: int, depth: int = 18, width: int = 64, dropout: float = 0.5, name: str = "resnet"
) -> keras.Model:
    """Build a 3D ResNet: a volume in, the logits of age bins or of classes out.

    Args:
        shape: (x, y, z, channels).
        bins: the number of age bins, or of classes.
        depth: 18, 50, 101 or 152 layers.
        width: the first stage's channels. Each later stage doubles them.
        dropout: the share of features that training drops before the last layer.
        name: the model's name.

    Shapes:
        (batch, x, y, z, channels) in; float32 logits, (batch, bins), out.

    Example:
        >>> build_resnet3d((40, 48, 40, 1), bins=2, depth=18, width=8).output_shape
        (None, 2)
    """
    require_axes(shape, "x", "y", "z", "channels")
    require_one_of("depth", depth, BLOCKS)
    volume = keras.Input(tuple(shape), name="volume")
    x = layers.MaxPooling3D(3, 2, "same", dtype=pooling_dtype())(layers.ReLU()(_conv_norm(volume, width, 7, 2)))
    for stage, blocks in enumerate(BLOCKS[depth]):
        for block in range(blocks):
            x = _residual(x, width * 2**stage, 2 if stage and not block else 1, bottleneck=depth >= 50)
    x = layers.GlobalAveragePooling3D(dtype="float32", name="features")(x)
    if dropout:
        x = layers.Dropout(dropout, dtype="float32")(x)
    return keras.Model(volume, layers.Dense(bins, dtype="float32", name="logits")(x), name=name)


def _residual(x: keras.KerasTensor, width: int, stride: int, *, bottleneck: bool) -> keras.KerasTensor:
    y = layers.ReLU()(_conv_norm(x, width, 1)) if bottleneck else x
    y = layers.ReLU()(_conv_norm(y, width, 3, stride))
    y = _conv_norm(y, 4 * width, 1) if bottleneck else _conv_norm(y, width, 3)
    shortcut = x if x.shape == y.shape and stride == 1 else _conv_norm(x, y.shape[-1], 1, stride)
    return layers.ReLU()(y + shortcut)


def _conv_norm(x: keras.KerasTensor, width: int, size: int, stride: int = 1) -> keras.KerasTensor:
    x = layers.Conv3D(width, size, stride, "same", use_bias=False, dtype=convolution_dtype(x.shape, size))(x)
    return layers.BatchNormalization(**NORM)(x)
