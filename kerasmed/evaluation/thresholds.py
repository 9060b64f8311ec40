"""Ordered classes from one measurement, as a clinic reads SUVR."""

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
