"""Feature-wise attention (Guo et al.), which weighs the channels of several branches against each other."""

from keras import KerasTensor, layers, ops


def feature_wise_attention(x: KerasTensor, *, name: str, reduction: int = 4) -> tuple[KerasTensor, KerasTensor]:
    """Return (batch, time, channels) with each channel scaled, and the scales, which lie between 0 and 1."""
    width = x.shape[-1]
    squeezed = layers.Dense(max(1, width // reduction), "relu", name=f"{name}_squeeze")(ops.mean(x, axis=1))
    scales = layers.Dense(width, "sigmoid", name=f"{name}_scales")(squeezed)
    return x * ops.expand_dims(scales, 1), scales
