"""Temperature scaling (Guo et al. 2017): making a probability of 0.8 come true eight times in ten."""

import numpy as np
from scipy import optimize, special


def with_temperature(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    return special.softmax(np.log(probabilities + 1e-9) / temperature, axis=-1)


def fit_temperature(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Each label is softened by one imagined error (Platt 1999), so a faultless few do not claim certainty."""
    count, classes = probabilities.shape
    targets = (np.eye(classes)[truth] * count + 1 / classes) / (count + 1)

    def loss(log_temperature: float) -> float:
        return -float(np.sum(targets * np.log(with_temperature(probabilities, np.exp(log_temperature)) + 1e-12)))

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-2, 3), method="bounded").x))


def cross_calibrated(probabilities: np.ndarray, truth: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Calibrate each fold with a temperature fitted to the other folds."""
    calibrated = np.empty_like(probabilities)
    for fold in np.unique(folds):
        own = folds == fold
        calibrated[own] = with_temperature(probabilities[own], fit_temperature(probabilities[~own], truth[~own]))
    return calibrated
