"""The line of a regression's pull towards the mean."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

LEAST_SLOPE = 0.2


@dataclass(frozen=True)
class Correction:
    """predicted = slope · true + intercept"""

    slope: float
    intercept: float


def fit_correction(truth: np.ndarray, predicted: np.ndarray) -> Correction | None:
    """None if the slope is near zero, or cannot be told from zero."""
    if len(truth) < 3 or not np.ptp(truth):
        return None
    line = stats.linregress(truth, predicted)
    return (
        Correction(float(line.slope), float(line.intercept)) if line.slope > max(LEAST_SLOPE, 2 * line.stderr) else None
    )
