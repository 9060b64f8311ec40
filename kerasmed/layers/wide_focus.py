"""FCT's Wide-Focus block."""

from keras import KerasTensor, layers


def wide_focus(
    x: KerasTensor, *, name: str, branches: int = 3, activation: str = "gelu", dropout: float = 0.0
) -> KerasTensor:
    """Parallel convolutions with dilations 1, 2, … `branches`, summed, then one more convolution."""

    def convolve(x: KerasTensor, dilation: int, part: str) -> KerasTensor:
        x = layers.Conv2D(
            x.shape[-1], 3, padding="same", dilation_rate=dilation, activation=activation, name=f"{name}_{part}"
        )(x)
        return layers.Dropout(dropout)(x) if dropout else x

    first, *others = (convolve(x, dilation, f"dilation{dilation}") for dilation in range(1, branches + 1))
    return convolve(sum(others, first), 1, "merge")
