"""Telling labels from the shades that smoothing, enlarging or lossy compression leaves along a mask's edges."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

_FEWEST_SHADES = 3
_RINGING_REACH = 16  # pixels: JPEG's errors stay within its blocks
_RINGING = 24  # grey levels


def has_soft_edges(labels: np.ndarray, axes: Sequence[int] = (0, 1)) -> bool:
    """Whether most values occur only in films one voxel thin that lie against other values, as no structure does.

    Thinness is judged along `axes`: across thick slices, every structure may be thin.
    """
    inside = labels != 0
    values, index, counts = np.unique(labels[inside], return_inverse=True, return_counts=True)
    if len(values) < _FEWEST_SHADES:
        return False
    padded = np.pad(labels, 1, mode="edge")
    places = [place + 1 for place in np.nonzero(inside)]
    own = labels[inside]
    thin, touching = np.zeros((2, len(own)), bool)
    for axis in axes:
        before, after = (padded[*places[:axis], places[axis] + step, *places[axis + 1 :]] for step in (-1, 1))
        thin |= (before != own) & (after != own)
        touching |= ((before != own) & (before != 0)) | ((after != own) & (after != 0))
    is_shade = (np.bincount(index, thin) >= 0.6 * counts) & (np.bincount(index, touching) >= 0.5 * counts)
    if values.max() < 64:  # a slice through the tip of a tumour has a few pixels of each of its labels
        is_shade &= counts >= 20
    return bool(is_shade.sum() >= max(_FEWEST_SHADES, len(values) / 2))


def has_ringing(shades: np.ndarray) -> bool:
    """Whether a picture holds only near-black and near-white, as a JPEG mask does even after it was enlarged."""
    values = set(np.unique(shades).tolist())
    return values >= {1, 2, 253, 254, 255} and values.isdisjoint(range(96, 160))


def black_and_white(shades: np.ndarray) -> np.ndarray | None:
    """Where a soft mask of shades from 0 to 255 is white; None if it may hold anything but one class."""
    white = shades > 127
    if not white.any():
        return white if np.ptp(shades) == 0 and shades.max() <= 2 else None
    if ((shades > 63) & (shades < 192)).sum() > white.sum() / 2:
        return None
    reach = 2 * _RINGING_REACH + 1
    near_edge = ndimage.maximum_filter(white, reach) != ndimage.minimum_filter(white, reach)
    departure = np.abs(shades - np.where(white, 255, 0))
    # A third level shows as a flat patch. Far from any edge, even the faintest one is no accident.
    usual = np.where(white, _median(departure[white & ~near_edge]), _median(departure[~white & ~near_edge]))
    is_off = (departure > _RINGING) | (~near_edge & (departure != usual))
    is_flat = ndimage.maximum_filter(shades, 4) - ndimage.minimum_filter(shades, 4) <= _RINGING
    return None if (ndimage.minimum_filter(is_off, 4) & is_flat).any() else white


def _median(values: np.ndarray) -> int:
    return int(np.median(values)) if len(values) else 0
