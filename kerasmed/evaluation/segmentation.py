"""Overlap and surface distances of one structure in one case.

A structure in neither mask has no score (NaN). One in only one mask has Dice and surface Dice 0 and a distance
of the image's diagonal, so that missing a structure never improves a mean.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from kerasmed.evaluation.intervals import ratio


class Scores(NamedTuple):
    dice: float
    hd95: float  # the 95th percentile of the distances from each surface to the other, pooled
    surface_dice: float  # the share of those distances that are within the tolerance


def dice(truth: np.ndarray, predicted: np.ndarray) -> float:
    overlap = np.count_nonzero(np.logical_and(truth, predicted))
    return float(ratio(2 * overlap, np.count_nonzero(truth) + np.count_nonzero(predicted)))


def diagonal(shape: Sequence[int], spacing: Sequence[float]) -> float:
    """The distance that a missed structure is given, which no other exceeds."""
    return float(np.linalg.norm([step * side for step, side in zip(spacing, shape, strict=True) if side > 1]))


def score(truth: np.ndarray, predicted: np.ndarray, spacing: Sequence[float], *, tolerance: float) -> Scores:
    """Score two boolean masks. Distances are in the units of `spacing`; a single slice counts as 2D."""
    steps = np.array([step for step, side in zip(spacing, truth.shape, strict=True) if side > 1])
    truth, predicted = truth.squeeze(), predicted.squeeze()
    if not truth.any() and not predicted.any():
        return Scores(np.nan, np.nan, np.nan)
    if not truth.any() or not predicted.any():
        return Scores(0.0, diagonal(truth.shape, steps.tolist()), 0.0)
    (box,) = ndimage.find_objects((truth | predicted).astype(np.uint8))
    one, other = (np.argwhere(mask & ~ndimage.binary_erosion(mask)) * steps for mask in (truth[box], predicted[box]))
    distances = np.concatenate([KDTree(one).query(other)[0], KDTree(other).query(one)[0]])
    within = distances <= tolerance * (1 + 1e-6)  # a header's 1 mm may be 1.0000001
    return Scores(dice(truth, predicted), float(np.percentile(distances, 95)), float(within.mean()))
