"""TDCN's dilated convolution block (Guo et al.)."""

from keras import KerasTensor, layers

DILATIONS = (1, 2, 4)


def dilated_block(x: KerasTensor, width: int, *, name: str, paths: int = 2) -> KerasTensor:
    """Stages of parallel dilated convolutions, summed and passed through ELU, beside a 1 × 1 residual.

    Nothing non-linear lies between the paths and their sum, so one path can compute all that two can.
    """
    residual = layers.Conv1D(width, 1, name=f"{name}_residual")(x)
    for dilation in DILATIONS:
        first, *others = (
            layers.Conv1D(width, 3, padding="same", dilation_rate=dilation, name=f"{name}_d{dilation}_path{path}")(x)
            for path in range(1, paths + 1)
        )
        x = layers.ELU()(sum(others, first))
    return x + residual
