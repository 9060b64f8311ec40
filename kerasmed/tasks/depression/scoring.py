"""The metrics of a table of rows, for cross-validation and `evaluate` alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kerasmed.data.cases import Case
from kerasmed.evaluation.calibration import brier
from kerasmed.evaluation.classification import auc, class_metrics, diagnose, diagnostic_metrics, positions_in
from kerasmed.evaluation.intervals import Bootstrap, Estimate
from kerasmed.reports import figures
from kerasmed.reports.calibration import calibration
from kerasmed.reports.results import Results, Section
from kerasmed.tasks.depression.rows import probability_columns
from kerasmed.tasks.depression.wording import wording_of

NOTICE = (
    "This is research, not a diagnosis. A score says how a recording compares with the training people's, "
    "and must not be used to judge anyone's mental health."
)


class Answers(NamedTuple):
    """The network's or the regression's alone."""

    predicted: np.ndarray
    probabilities: np.ndarray


def score(
    cases: Sequence[Case],
    rows: pd.DataFrame,
    classes: Sequence[str],
    commonest: np.ndarray,
    regression: Answers | None = None,
    network: Answers | None = None,
    folds: np.ndarray | None = None,
) -> Results:
    """Score each case's `row_of`, beside the commonest class and, in a run, each classifier alone."""
    labels = [case.label for case in cases]
    truth = positions_in(classes, labels)
    predicted = positions_in(classes, rows["prediction"])
    scores = rows["score"].to_numpy(float)

    bootstrap = Bootstrap([case.patient for case in cases])
    sought = [1] if len(classes) == 2 else list(range(len(classes)))
    probabilities = scores[:, None] if len(classes) == 2 else rows[probability_columns(classes)].to_numpy(float)
    events = {f'"{classes[index]}"': truth == index for index in sought}
    briers, calibrated = calibration(bootstrap, events, probabilities, "The model's scores are not calibrated.", folds)

    metrics = _metrics(cases, classes, predicted, scores) | briers
    baselines = {"commonest": _metrics(cases, classes, commonest)}
    curves = {"model": scores}
    rivals = {}
    if regression and network:
        rivals = {"summary statistics": regression.predicted, "the network alone": network.predicted}
        curves |= {"summary statistics": regression.probabilities[:, 1], "network": network.probabilities[:, 1]}
        summary = _metrics(cases, classes, regression.predicted, regression.probabilities[:, 1])
        summary["brier"] = brier(bootstrap, truth[:, None] == sought, regression.probabilities[:, sought])
        baselines["summary_statistics"] = summary
        metrics["f1_over_summary_statistics"] = metrics["f1"] - summary["f1"]
        alone = _metrics(cases, classes, network.predicted, network.probabilities[:, 1])
        metrics |= {f"{name}_network": alone[name] for name in ("f1", "auc") if name in alone}

    pictures = [figures.confusion(truth, predicted, classes, "The model's answers")]
    if len(classes) == 2:
        # The commonest class has an F1 of 0, which is too easy to beat.
        baselines["always_positive"] = _metrics(cases, classes, np.ones_like(truth))
        pictures.append(figures.roc(truth == 1, curves, f'ROC curve for "{classes[1]}"'))
        meaning = f'The positive class, also for F1, is "{classes[1]}".'
    else:
        meaning = "F1 is the mean over the classes."

    def score_group(group: np.ndarray) -> dict[str, Estimate]:
        found = _metrics([cases[index] for index in group], classes, predicted[group], scores[group])
        return {name: found[name] for name in ("f1", "sensitivity", "specificity", "accuracy", "auc") if name in found}

    sections = [Section("Classes", f"{NOTICE} {meaning}", pictures=pictures), calibrated]
    learnt, warnings = diagnose([case.patient for case in cases], truth, predicted, classes, rivals)
    table = pd.DataFrame({"label": labels}).join(rows)
    return Results(metrics, baselines, table, sections, warnings, learnt, wording_of(classes, metrics), score_group)


def _metrics(
    cases: Sequence[Case], classes: Sequence[str], predicted: np.ndarray, scores: np.ndarray | None = None
) -> dict[str, Estimate]:
    """With two classes, "f1", "precision" and "recall" are the positive class's. With more, "f1" is the macro F1."""
    bootstrap = Bootstrap([case.patient for case in cases])
    truth = positions_in(classes, [case.label for case in cases])
    found = class_metrics(bootstrap, truth, predicted, classes)
    if len(classes) > 2:
        for index, name in enumerate(classes):  # against the rest
            diagnostic = diagnostic_metrics(bootstrap, truth == index, predicted == index)
            found |= {f"{key}_{name}": diagnostic[key] for key in ("specificity", "npv")}
        return {"f1": found["macro_f1"]} | found

    metrics = {name: found[f"{name}_{classes[1]}"] for name in ("f1", "precision", "recall")}
    metrics |= diagnostic_metrics(bootstrap, truth == 1, predicted == 1)
    metrics |= {name: found[name] for name in ("macro_f1", "accuracy", "balanced_accuracy")}
    if scores is not None:
        metrics["auc"] = auc(bootstrap, truth == 1, scores)
    return metrics
