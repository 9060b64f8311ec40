"""How well a heat map and its mask find lesions. Scans are reduced to counts, so that resampling them is cheap."""

import numpy as np
from scipy import ndimage

from kerasmed.evaluation.intervals import ratio

BINS = 2500
LEAST_OVERLAP = 0.1  # of a lesion, for it to count as found


def binned(scores: np.ndarray, truth: np.ndarray, top: float) -> np.ndarray:
    """How many healthy and how many lesion voxels have each score from 0 to `top`, as (2, BINS)."""
    bins = np.ceil(scores.clip(0, top) / top * (BINS - 1)).astype(int)  # a score of 0 has a bin to itself
    return np.bincount(bins + BINS * truth, minlength=2 * BINS).reshape(2, BINS)


def precision_recall(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each threshold, from the highest down, for (…, 2, BINS) counts. Precision is NaN until a voxel is flagged."""
    false, true = np.moveaxis(counts[..., ::-1].cumsum(axis=-1), -2, 0)
    return ratio(true, true + false), ratio(true, true[..., -1:])


def average_precision(counts: np.ndarray) -> np.ndarray:
    """The area under the precision-recall curve, summed in steps, which never flatters as interpolation can."""
    precision, recall = precision_recall(counts)
    return (np.nan_to_num(precision) * np.diff(recall, prepend=0)).sum(axis=-1)


def best_dice(counts: np.ndarray) -> np.ndarray:
    """The Dice at the threshold that the truth itself would choose."""
    false, true = np.moveaxis(counts[..., ::-1].cumsum(axis=-1), -2, 0)
    return ratio(2 * true, true + false + np.where(true[..., -1:], true[..., -1:], np.nan)).max(axis=-1)


def parts(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part that each voxel of the mask is in, from 0, and each part's size. Touching at a corner connects."""
    numbers = ndimage.label(mask, np.ones((3, 3, 3)))[0][mask] - 1
    return numbers, np.bincount(numbers)


def parts_covered(mask: np.ndarray, by: np.ndarray) -> tuple[int, int]:
    """How many of the mask's parts the other mask covers enough of, and how many parts there are."""
    numbers, sizes = parts(mask)
    return int((np.bincount(numbers, by[mask]) >= LEAST_OVERLAP * sizes).sum()), len(sizes)
