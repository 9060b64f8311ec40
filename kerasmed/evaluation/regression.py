"""Metrics of a predicted number, and the diagnosis of a model that has not learnt it."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from kerasmed.evaluation.classification import SIGNIFICANCE
from kerasmed.evaluation.intervals import CORRELATION, LEAST_PATIENTS, NOT_NEGATIVE, Bootstrap, Estimate, ratio


def regression_metrics(bootstrap: Bootstrap, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Estimate]:
    """MAE, Pearson's r, R², and Spearman's correlation of delta (predicted less true) with the true value."""
    delta = predicted - truth

    def r2(weights: np.ndarray) -> np.ndarray:
        return 1 - ratio(weights @ np.square(delta), _products(weights, truth, truth))

    def spearman(weights: np.ndarray) -> np.ndarray:
        return _correlation(weights, _ranks(weights, delta), _ranks(weights, truth))

    def pearson(weights: np.ndarray) -> np.ndarray:
        return _correlation(weights, truth, predicted)

    # R² and r rest on squares, so they hang on outliers. For R², the imagined patient's error is twice the worst one,
    # or twice the truth's spread if that is more. For r, that patient counts double.
    patients = bootstrap.patients()
    worst = np.fmax(1, float(ratio(np.square(delta).max(), truth.var())))
    least_r2 = 1 - 4 * worst if patients >= LEAST_PATIENTS else -np.inf
    return {
        "mae": bootstrap.mean(np.abs(delta), NOT_NEGATIVE),
        "r": bootstrap.estimate(pearson, CORRELATION, patients=patients / 2),
        "r2": bootstrap.estimate(r2, (least_r2, 1)),
        "delta_spearman": bootstrap.estimate(spearman, CORRELATION),
    }


def diagnose_regression(
    patients: Sequence[str], truth: np.ndarray, predicted: np.ndarray, baselines: Mapping[str, np.ndarray]
) -> tuple[bool, list[str]]:
    """Whether the predictions rise with the truth, on one case a patient, and what to say if they do not."""
    first = np.unique(np.asarray(patients), return_index=True)[1]

    def follows(values: np.ndarray) -> bool:
        varies = len(first) > 2 and np.ptp(values[first]) and np.ptp(truth[first])
        return bool(varies and stats.pearsonr(truth[first], values[first], alternative="greater").pvalue < SIGNIFICANCE)

    same = len(truth) > 1 and predicted.std() <= 0.05 * truth.std()
    warnings = [f"Every prediction is nearly the same: about {predicted.mean():.1f}."] if same else []
    if follows(predicted) and not same:
        return True, warnings
    better = [name.replace("_", " ") for name, values in baselines.items() if follows(values)]
    cause = (
        f"A baseline ({', '.join(better)}) does, so there is a signal that the model misses: try more epochs."
        if better
        else "No baseline does either, so the labels may not match the files, or there may be too few patients."
    )
    return False, [f"Nothing was learnt: the predictions do not follow the truth. {cause}", *warnings]


def _products(weights: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each draw, the sum of the products of two values' distances from their means."""
    a, b = (each - each[..., :1] for each in (first, second))  # so that a constant gives exactly 0
    return (weights * a * b).sum(axis=1) - (weights * a).sum(axis=1) * (weights * b).sum(axis=1) / weights.sum(axis=1)


def _correlation(weights: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    spreads = (_products(weights, first, first) * _products(weights, second, second)).clip(0)
    return ratio(_products(weights, first, second), np.sqrt(spreads))


def _ranks(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each case's rank within each draw, with ties given their mean."""
    order, level = np.argsort(values), np.unique(values, return_inverse=True)[1]
    tied = np.add.reduceat(weights[:, order], np.unique(values[order], return_index=True)[1], axis=1)
    return (tied.cumsum(axis=1) - tied / 2)[:, level]
