"""Metrics of a classifier, and the diagnosis of one that has not learnt. Classes are positions from 0."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import stats

from kerasmed.evaluation.intervals import CORRELATION, UNIT, Bootstrap, Estimate, ratio

SIGNIFICANCE = 0.01


def positions_in(classes: Sequence[str], names: Iterable[object]) -> np.ndarray:
    """Each name's position among the classes."""
    return np.array([classes.index(str(name)) for name in names])


def always_commonest(classes: Sequence[str], labels: Iterable[object]) -> np.ndarray:
    """The trivial baseline's answers: for every case, the position of the commonest label."""
    truth = positions_in(classes, labels)
    return np.full_like(truth, np.bincount(truth).argmax())


def class_metrics(
    bootstrap: Bootstrap, truth: np.ndarray, predicted: np.ndarray, classes: Sequence[str], *, ordered: bool = False
) -> dict[str, Estimate]:
    """Accuracy, balanced accuracy, macro F1, quadratic kappa if `ordered`, and each class's own three."""
    count = len(classes)
    actual, called = truth == np.arange(count)[:, None], predicted == np.arange(count)[:, None]
    # Each class's score is its right calls over one of these totals, as (classes, cases).
    totals = {"precision": called, "recall": actual, "f1": actual / 2 + called / 2}
    right = actual & called

    def mean_over(chosen: Sequence[int], name: str) -> Estimate:
        def score(weights: np.ndarray) -> np.ndarray:
            scores = ratio(weights @ right[chosen].T.astype(float), weights @ totals[name][chosen].T)
            return ratio(np.nansum(scores, axis=1), np.isfinite(scores).sum(axis=1))

        # Every class weighs the same, so the mean is only as sure as the smallest.
        return bootstrap.estimate(score, UNIT, patients=min(bootstrap.total(totals[name][index]) for index in chosen))

    metrics = {
        "accuracy": bootstrap.share(truth == predicted),
        "balanced_accuracy": mean_over(range(count), "recall"),
        "macro_f1": mean_over(range(count), "f1"),
    }
    if ordered:
        metrics["weighted_kappa"] = _weighted_kappa(bootstrap, actual, called)
    for index, label in enumerate(classes):
        metrics |= {f"{name}_{label}": mean_over([index], name) for name in totals}
    return metrics


def diagnostic_metrics(bootstrap: Bootstrap, positive: np.ndarray, called: np.ndarray) -> dict[str, Estimate]:
    """Sensitivity, specificity, and the positive and negative predictive values."""
    found = class_metrics(bootstrap, positive.astype(int), called.astype(int), ("negative", "positive"))
    return {
        "sensitivity": found["recall_positive"],
        "specificity": found["recall_negative"],
        "ppv": found["precision_positive"],
        "npv": found["precision_negative"],
    }


def _weighted_kappa(bootstrap: Bootstrap, actual: np.ndarray, called: np.ndarray) -> Estimate:
    positions = np.arange(len(actual))
    cost = np.subtract.outer(positions, positions) ** 2
    case_costs = cost[actual.argmax(axis=0), called.argmax(axis=0)]

    def kappa(weights: np.ndarray) -> np.ndarray:
        by_chance = np.einsum("di,dj,ij->d", weights @ actual.T, weights @ called.T, cost) / weights.sum(axis=1)
        return 1 - ratio(weights @ case_costs, by_chance)

    # Agreeing on the commonest class is what chance does too, so kappa rests on the other cases.
    commonest = actual.sum(axis=1).argmax()
    return bootstrap.estimate(kappa, CORRELATION, patients=bootstrap.total(~(actual & called)[commonest]))


def auc(bootstrap: Bootstrap, positive: np.ndarray, scores: np.ndarray) -> Estimate:
    """The area under the ROC curve: how often a positive outscores a negative, with ties counted half."""
    order = np.argsort(scores)
    ties = np.unique(scores[order], return_index=True)[1]

    def area(weights: np.ndarray) -> np.ndarray:
        hits, misses = (np.add.reduceat((weights * side)[:, order], ties, axis=1) for side in (positive, ~positive))
        below = misses.cumsum(axis=1) - misses / 2
        return ratio((hits * below).sum(axis=1), hits.sum(axis=1) * misses.sum(axis=1))

    return bootstrap.estimate(area, UNIT, patients=min(bootstrap.patients(positive), bootstrap.patients(~positive)))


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
        f"A baseline ({', '.join(better)}) does beat chance, so there is a signal that the model misses: "
        "try more epochs, or use the baseline."
        if better
        else "No baseline beats chance either, so the labels may not match the files, the data may hold no signal, "
        "or there may be too few patients to show one."
    )
    return False, [f"Nothing was learnt: the model does no better than chance. {cause}", *warnings]
