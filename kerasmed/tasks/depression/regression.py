"""Logistic regression on summary statistics, tuned by cross-validation among the people that it learns from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import StandardScaler

from kerasmed.tasks.depression.features import KINDS, Feature

FOLDS = 5
INVERSE_PENALTIES = (0.3, 3, 30, 300)  # for features whose variances sum to 1


@dataclass(frozen=True)
class Regression:
    kernel: np.ndarray  # (features, classes), for the features as they are
    bias: np.ndarray
    reads: str  # in words
    held_out: np.ndarray  # each person's probabilities, from the cross-validation


def fit_regression(
    values: np.ndarray, features: Sequence[Feature | None], labels: np.ndarray, patients: Sequence[str]
) -> Regression:
    """Choose the statistics and the penalty with the least `balanced_loss`."""
    scaler = StandardScaler().fit(values := values.astype(float))
    standard = scaler.transform(values)
    splits = _splits(labels, patients)

    fits = []
    for reads, used in _choices(features):
        # A rotation changes nothing under this penalty, and leaves no more columns than people.
        left, sizes, right = np.linalg.svd(standard[:, used] / np.sqrt(used.sum()), full_matrices=False)
        rotated = left * sizes
        for inverse_penalty in INVERSE_PENALTIES:
            held_out = np.empty((len(labels), labels.max() + 1))
            for train, test in splits:
                kernel, bias = _fit(rotated[train], labels[train], inverse_penalty)
                held_out[test] = special.softmax(rotated[test] @ kernel + bias, axis=1)
            fits.append((balanced_loss(held_out, labels), reads, used, rotated, right, inverse_penalty, held_out))

    _, reads, used, rotated, right, inverse_penalty, held_out = min(fits, key=lambda fit: fit[0])
    rotated_kernel, bias = _fit(rotated, labels, inverse_penalty)
    kernel = np.zeros((len(features), len(bias)))
    kernel[used] = right.T @ rotated_kernel / np.sqrt(used.sum()) / scaler.scale_[used, None]
    return Regression(kernel, bias - scaler.mean_ @ kernel, reads, held_out)


def balanced_loss(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The cross-entropy, with each class counting alike."""
    errors = -np.log(probabilities[np.arange(len(labels)), labels] + 1e-9)
    return float(np.average(errors, weights=1 / np.bincount(labels)[labels]))


def _choices(features: Sequence[Feature | None]) -> Iterator[tuple[str, np.ndarray]]:
    """Every statistic; each kind; and each kind of each cue. A signal in a few channels drowns among all."""
    cues = list(dict.fromkeys(feature.cue for feature in features if feature))
    choices = {"every statistic": [feature is not None for feature in features]}
    for kind in KINDS:
        choices[kind] = [feature is not None and feature.kind == kind for feature in features]
        for cue in cues if len(cues) > 1 else ():
            choices[f"{kind} of {cue.replace('_', ' ')}"] = [feature == (cue, kind) for feature in features]
    return ((reads, np.array(used)) for reads, used in choices.items() if any(used))


def _splits(labels: np.ndarray, patients: Sequence[str]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Where a class has too few people to be in every training part, nobody is held out."""
    everyone = np.arange(len(labels))
    fewest = min(len(set(np.compress(labels == label, patients))) for label in set(labels))
    if fewest > 1:
        splits = list(StratifiedGroupKFold(min(FOLDS, fewest)).split(everyone, labels, patients))
        if all(set(labels[train]) == set(labels) for train, _ in splits):
            return splits
    return [(everyone, everyone)]


def _fit(values: np.ndarray, labels: np.ndarray, inverse_penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and the bias of every class's logit."""
    model = LogisticRegression(C=inverse_penalty, class_weight="balanced", max_iter=999).fit(values, labels)
    kernel, bias = model.coef_.T, model.intercept_
    if len(bias) > 1:
        return kernel, bias
    return np.c_[-kernel, kernel] / 2, np.r_[-bias, bias] / 2
