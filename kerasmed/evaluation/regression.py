"""Metrics of a predicted number, and the diagnosis of a model that has not learnt it."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from kerasmed.evaluation.classification import SIGNIFICANCE
from kerasmed.evaluation.intervals import Bootstrap, Estimate, ratio


def regression_metrics(bootstrap: Bootstrap, truth: np.ndarray, predicted: np.ndarray) -> dict[str, Estimate]:
    """MAE, Pearson's r, R², and Spearman's correlation of delta (predicted less true) with the true value."""
    delta = predicted - truth

    def r2(counts: np.ndarray) -> np.ndarray:
        return 1 - ratio(counts @ np.square(delta), _products(counts, truth, truth))

    def spearman(counts: np.ndarray) -> np.ndarray:
        return _correlation(counts, _ranks(counts, delta), _ranks(counts, truth))

    return {
        "mae": bootstrap.mean(np.abs(delta)),
        "r": bootstrap.estimate(lambda counts: _correlation(counts, truth, predicted)),
        "r2": bootstrap.estimate(r2),
        "delta_spearman": bootstrap.estimate(spearman),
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


def _products(counts: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each draw, the sum of the products of two values' distances from their means."""
    a, b = (each - each[..., :1] for each in (first, second))  # so that a constant gives exactly 0
    return (counts * a * b).sum(axis=1) - (counts * a).sum(axis=1) * (counts * b).sum(axis=1) / counts.sum(axis=1)


def _correlation(counts: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    spreads = (_products(counts, first, first) * _products(counts, second, second)).clip(0)
    return ratio(_products(counts, first, second), np.sqrt(spreads))


def _ranks(counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each case's rank within each draw, with ties given their mean."""
    order, level = np.argsort(values), np.unique(values, return_inverse=True)[1]
    tied = np.add.reduceat(counts[:, order], np.unique(values[order], return_index=True)[1], axis=1)
    return (tied.cumsum(axis=1) - tied / 2)[:, level]
