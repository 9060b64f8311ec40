"""Feature-wise attention (Guo et al.), which weighs the channels of several branches against each other."""

from keras import KerasTensor, layers, ops

from kerasmed.layers.names import block_name


def feature_wise_attention(
    x: KerasTensor, *, reduction: int = 4, name: str | None = None
) -> tuple[KerasTensor, KerasTensor]:
    """Scale each channel by a weight from 0 to 1, which two dense layers derive from all channels' means.

    Args:
        x: a sequence, or a feature map with any number of axes, in a functional model.
        reduction: how many times narrower than `x` the first dense layer is.
        name: begins the names of the block's layers.

    Shapes:
        (batch, ..., channels) in. Out come the scaled values, in that shape, and the scales, (batch, channels).

    Example:
        >>> scaled, scales = feature_wise_attention(keras.Input((100, 16)))
        >>> scaled.shape, scales.shape
        ((None, 100, 16), (None, 16))
    """
    name = block_name(name, "feature_wise_attention")
    width = x.shape[-1]
    places = tuple(range(1, len(x.shape) - 1))

    squeezed = layers.Dense(max(1, width // reduction), "relu", name=f"{name}_squeeze")(ops.mean(x, axis=places))
    scales = layers.Dense(width, "sigmoid", name=f"{name}_scales")(squeezed)
    return x * ops.reshape(scales, (-1, *[1] * len(places), width)), scales
