"""TDCN's dilated convolution block (Guo et al.)."""

from keras import KerasTensor, layers

from kerasmed.layers.names import block_name

DILATIONS = (1, 2, 4)


def dilated_block(x: KerasTensor, width: int, *, paths: int = 2, name: str | None = None) -> KerasTensor:
    """Stages of parallel dilated convolutions, summed and passed through ELU, beside a 1 × 1 residual.

    Args:
        x: a sequence in a functional model.
        width: the channels of every convolution.
        paths: the parallel convolutions in each stage; the paper has two. Nothing non-linear lies between them and
            their sum, so one path can compute all that two can.
        name: begins the names of the block's layers.

    Shapes:
        (batch, frames, channels) in, (batch, frames, width) out.

    Example:
        >>> dilated_block(keras.Input((100, 6)), 16).shape
        (None, 100, 16)
    """
    name = block_name(name, "dilated_block")
    residual = layers.Conv1D(width, 1, name=f"{name}_residual")(x)
    for dilation in DILATIONS:
        first, *others = (
            layers.Conv1D(width, 3, padding="same", dilation_rate=dilation, name=f"{name}_d{dilation}_path{path}")(x)
            for path in range(1, paths + 1)
        )
        x = layers.ELU()(sum(others, first))
    return x + residual
