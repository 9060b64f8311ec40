"""Fitting an image or a volume of any size to a network that halves it several times."""

from collections.abc import Sequence

from keras import KerasTensor, ops


def pad_to_multiple(x: KerasTensor, multiple: int) -> KerasTensor:
    """Add zeros at the end of each side. A side of unknown length is left as it is."""
    extras = [-(side or 0) % multiple for side in x.shape[1:-1]]
    if not any(extras):
        return x
    return ops.pad(x, [[0, 0], *([0, extra] for extra in extras), [0, 0]])


def crop_to(x: KerasTensor, sides: Sequence[int | None]) -> KerasTensor:
    """Undo `pad_to_multiple`."""
    if tuple(x.shape[1:-1]) == tuple(sides):
        return x
    return x[:, *(slice(side) for side in sides)]
