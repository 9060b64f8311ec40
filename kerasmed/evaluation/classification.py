"""Metrics of a classifier, and the diagnosis of one that has not learnt. Classes are positions from 0."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from kerasmed.evaluation.intervals import Bootstrap, Estimate, ratio

SIGNIFICANCE = 0.01


def class_metrics(
    bootstrap: Bootstrap, truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str], *, ordered: bool = False
) -> dict[str, Estimate]:
    """Accuracy, balanced accuracy, macro F1, quadratic kappa if `ordered`, and each class's own three."""
    count = len(classes)
    cells = np.eye(count * count)[truth * count + predicted]

    def confusion(counts: np.ndarray) -> np.ndarray:
        return (counts @ cells).reshape(-1, count, count)

    def by_class(name: str, counts: np.ndarray) -> np.ndarray:
        matrix = confusion(counts)
        actual, called = matrix.sum(axis=2), matrix.sum(axis=1)
        whole = {"precision": called, "recall": actual, "f1": (actual + called) / 2}[name]
        return ratio(np.diagonal(matrix, axis1=1, axis2=2), whole)

    def kappa(counts: np.ndarray) -> np.ndarray:
        matrix = confusion(counts)
        cost = np.subtract.outer(np.arange(count), np.arange(count)) ** 2
        by_chance = np.einsum("di,dj,ij->d", matrix.sum(axis=2), matrix.sum(axis=1), cost) / counts.sum(axis=1)
        return 1 - ratio((matrix * cost).sum(axis=(1, 2)), by_chance)

    metrics = {
        "accuracy": bootstrap.share(truth == predicted),
        "balanced_accuracy": bootstrap.score(lambda counts: np.nanmean(by_class("recall", counts), axis=1)),
        "macro_f1": bootstrap.score(lambda counts: np.nanmean(by_class("f1", counts), axis=1)),
    }
    if ordered:
        metrics["weighted_kappa"] = bootstrap.score(kappa)
    for index, label in enumerate(classes):
        actual, called = truth == index, predicted == index
        for name, among in {"precision": called, "recall": actual, "f1": actual | called}.items():
            metrics[f"{name}_{label}"] = bootstrap.score(lambda counts: by_class(name, counts)[:, index], among)  # noqa: B023
    return metrics


def auc(bootstrap: Bootstrap, positive: np.ndarray, scores: np.ndarray) -> Estimate:
    """The area under the ROC curve: how often a positive outscores a negative, with ties counted half."""
    order = np.argsort(scores)
    ties = np.unique(scores[order], return_index=True)[1]

    def area(counts: np.ndarray) -> np.ndarray:
        hits, misses = (np.add.reduceat((counts * side)[:, order], ties, axis=1) for side in (positive, ~positive))
        below = misses.cumsum(axis=1) - misses / 2
        return ratio((hits * below).sum(axis=1), hits.sum(axis=1) * misses.sum(axis=1))

    return bootstrap.score(area, min(positive, ~positive, key=np.sum))


def beats_chance(patients: Sequence[str], truth: np.ndarray, predicted: np.ndarray) -> bool:
    """A one-sided permutation test of the number right, on one case a patient."""
    first = np.unique(np.asarray(patients), return_index=True)[1]
    truth, predicted = truth[first], predicted[first]
    shuffles = stats.permutation_test(
        (predicted,),
        lambda calls, axis: (calls == truth).sum(axis=axis),
        permutation_type="pairings",
        alternative="greater",
        n_resamples=1999,
        batch=100,
        rng=0,
    )
    return bool(shuffles.pvalue < SIGNIFICANCE)


def diagnose(
    patients: Sequence[str],
    truth: np.ndarray,
    predicted: np.ndarray,
    classes: Sequence[str],
    baselines: dict[str, np.ndarray],
) -> tuple[bool, list[str]]:
    """Whether the classifier learnt anything, and what to say at the top of its report."""
    never = [f'"{name}"' for index, name in enumerate(classes) if index not in predicted]
    warnings = []
    if len(never) == len(classes) - 1:
        warnings.append(f'Every prediction is "{classes[predicted[0]]}".')
    elif never:
        warnings.append(f"The model never predicts {' or '.join(never)}.")
    if len(truth) > 1 and beats_chance(patients, truth, predicted):
        return True, warnings
    better = [name for name, calls in baselines.items() if len(truth) > 1 and beats_chance(patients, truth, calls)]
    cause = (
        f"A baseline ({', '.join(better)}) does beat chance, so there is a signal that the network misses: "
        "try more epochs, or use the baseline."
        if better
        else "No baseline beats chance either, so the labels may not match the files, the data may hold no signal, "
        "or there may be too few patients to show one."
    )
    return False, [f"Nothing was learnt: the model does no better than chance. {cause}", *warnings]
