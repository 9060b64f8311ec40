"""Undoing a regression's pull towards the mean, without needing the true value."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

LEAST_SLOPE = 0.2


@dataclass(frozen=True)
class Correction:
    """predicted = slope · true + intercept"""

    slope: float
    intercept: float

    def __call__(self, predicted: np.ndarray) -> np.ndarray:
        return (predicted - self.intercept) / self.slope


def fit_correction(truth: np.ndarray, predicted: np.ndarray) -> Correction | None:
    """None if the slope is near zero, or cannot be told from zero."""
    if len(truth) < 3 or not np.ptp(truth):
        return None
    line = stats.linregress(truth, predicted)
    return (
        Correction(float(line.slope), float(line.intercept)) if line.slope > max(LEAST_SLOPE, 2 * line.stderr) else None
    )


def cross_corrected(truth: np.ndarray, predicted: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Correct each fold with a line fitted to the other folds. NaN where that correction is withheld."""
    corrected = np.full(len(truth), np.nan)
    for fold in np.unique(folds):
        own = folds == fold
        if correction := fit_correction(truth[~own], predicted[~own]):
            corrected[own] = correction(predicted[own])
    return corrected
