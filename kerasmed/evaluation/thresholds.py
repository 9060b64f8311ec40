"""Classes from one measurement, as a clinic reads SUVR or a screening score."""

import numpy as np


def fit_thresholds(values: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """The rising cut-offs that put the most cases in their own class, each midway between two values."""
    levels, level_of = np.unique(values, return_inverse=True)
    counts = np.zeros((len(levels) + 1, classes))
    np.add.at(counts, (level_of + 1, labels), 1)
    below = counts.cumsum(axis=0)  # how many of each class lie under each possible cut
    right, gains = below[:, 0], []
    for label in range(1, classes):
        gains.append(right - below[:, label])
        right = np.maximum.accumulate(gains[-1]) + below[:, label]
    cuts = [len(levels)]
    for gain in reversed(gains):
        allowed = gain[: cuts[-1] + 1]
        best = np.flatnonzero(allowed == allowed.max())
        cuts.append(best[len(best) // 2])
    return np.r_[levels[0] - 1, (levels[1:] + levels[:-1]) / 2, levels[-1] + 1][cuts[:0:-1]]


def screening_threshold(scores: np.ndarray, positive: np.ndarray) -> float:
    """The cut-off on scores from 0 to 1 with the best F1, or 0.5 if a class is absent.

    On a few people, the very best cut-off is luck. So this is the mean of all, weighted steeply by their F1.
    """
    if positive.all() or not positive.any():
        return 0.5
    cuts = np.linspace(scores.min(), scores.max(), 202)[1:-1]
    called = scores >= cuts[:, None]
    f1 = 2 * (called & positive).sum(axis=1) / (called.sum(axis=1) + positive.sum())
    return float(np.average(cuts, weights=np.exp(2 * positive.sum() * (f1 - f1.max()))))
