"""From a model's outputs to answers and scores. Cross-validation, `evaluate` and `predict` all come through here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kerasmed.data.cases import Case
from kerasmed.evaluation.bias_correction import LEAST_SLOPE
from kerasmed.evaluation.classification import auc, class_metrics, diagnose, diagnostic_metrics
from kerasmed.evaluation.intervals import NOT_NEGATIVE, Bootstrap, Estimate
from kerasmed.evaluation.regression import diagnose_regression, regression_metrics
from kerasmed.reports.calibration import calibration
from kerasmed.reports.figures import confusion, roc
from kerasmed.reports.results import Results, Section
from kerasmed.tasks.brain_age.figures import scatter
from kerasmed.tasks.brain_age.targets import LEAST_MALE_SCORE, SEXES, targets_of
from kerasmed.tasks.brain_age.wording import AGE_WORDING, sex_wording


def sex_answer(male_score: float) -> dict[str, Any]:
    """One case's columns of predictions.csv, as `Calibration.answer` gives them for age."""
    return {"sex": SEXES[int(male_score >= LEAST_MALE_SCORE)], "male_score": male_score}


def score(
    cases: Sequence[Case], answers: pd.DataFrame, baselines: Mapping[str, np.ndarray], folds: np.ndarray | None = None
) -> Results:
    """`answers` has each case's columns. A baseline gives ages, or male scores. Only a run has `folds`."""
    if "male_score" in answers:
        return _score_sexes(cases, answers, baselines, folds)
    return _score_ages(cases, answers, baselines)


def _score_ages(cases: Sequence[Case], answers: pd.DataFrame, baselines: Mapping[str, np.ndarray]) -> Results:
    patients = [case.patient for case in cases]
    bootstrap = Bootstrap(patients)
    truth = targets_of(cases)
    predicted = answers["age"].to_numpy(float)
    delta = predicted - truth
    corrected_delta = answers["corrected_delta"].to_numpy(float)
    is_corrected = bool(np.isfinite(corrected_delta).all())

    metrics = regression_metrics(bootstrap, truth, predicted)
    learnt, warnings = diagnose_regression(patients, truth, predicted, baselines)
    pictures = [scatter(truth, predicted, "Before correction")]
    if is_corrected:
        for name, estimate in regression_metrics(bootstrap, truth, truth + corrected_delta).items():
            metrics[f"corrected_{name}"] = estimate
        pictures.append(scatter(truth, answers["corrected_age"].to_numpy(float), "After correction"))
    else:
        warnings.append(
            f"Bias correction is withheld: predicted age rises by under {LEAST_SLOPE} years a year, or too few "
            "patients show that it rises, so there is no line to correct by."
        )
    metrics["within_two_spreads"] = bootstrap.share(np.abs(delta) <= 2 * answers["spread"].to_numpy(float))

    def score_group(rows: np.ndarray) -> dict[str, Estimate]:
        subgroup = Bootstrap([patients[row] for row in rows])
        means = {"mae": subgroup.mean(np.abs(delta[rows]), NOT_NEGATIVE), "mean_delta": subgroup.mean(delta[rows])}
        if is_corrected:
            means["mean_corrected_delta"] = subgroup.mean(corrected_delta[rows])
        return means

    text = (
        "Delta is the predicted age less the true one. Any model pulls its answers towards the mean age, so delta "
        "falls with age; the correction takes off the delta that is usual at the true age. Its line never saw the "
        "patients shown. Since it uses their true ages, only the figures before it are the model's accuracy."
    )
    return Results(
        metrics,
        {name: regression_metrics(bootstrap, truth, ages) for name, ages in baselines.items()},
        answers,
        [Section("Predicted age", text, pictures=pictures)],
        warnings,
        learnt,
        AGE_WORDING,
        score_group,
    )


def _score_sexes(
    cases: Sequence[Case], answers: pd.DataFrame, baselines: Mapping[str, np.ndarray], folds: np.ndarray | None
) -> Results:
    patients = [case.patient for case in cases]
    truth = targets_of(cases).astype(int)
    male_scores = answers["male_score"].to_numpy(float)
    predicted = _classes(male_scores)

    def metrics_of(scores: np.ndarray, rows: np.ndarray) -> dict[str, Estimate]:
        bootstrap = Bootstrap([patients[row] for row in rows])
        by_class = class_metrics(bootstrap, truth[rows], _classes(scores[rows]), SEXES)
        accuracies = {name: by_class[name] for name in ("accuracy", "balanced_accuracy")}
        diagnostic = diagnostic_metrics(bootstrap, truth[rows] == 1, _classes(scores[rows]) == 1)
        return {"auc": auc(bootstrap, truth[rows] == 1, scores[rows])} | accuracies | diagnostic

    def score_group(rows: np.ndarray) -> dict[str, Estimate]:
        found = metrics_of(male_scores, rows)
        return {name: found[name] for name in ("auc", "accuracy", "sensitivity", "specificity")}

    everyone = np.arange(len(cases))
    baseline_classes = {name: _classes(scores) for name, scores in baselines.items()}
    learnt, warnings = diagnose(patients, truth, predicted, SEXES, baseline_classes)
    pictures = [
        confusion(truth, predicted, SEXES, "The model's answers"),
        roc(truth == 1, {"model": male_scores}, "ROC curve for male against female"),
    ]
    origin = "The model's scores are not calibrated."
    briers, calibrated = calibration(Bootstrap(patients), {"male": truth == 1}, male_scores[:, None], origin, folds)
    metrics = metrics_of(male_scores, everyone) | briers
    return Results(
        metrics,
        {name: metrics_of(scores, everyone) for name, scores in baselines.items()},
        answers.assign(true_sex=np.take(SEXES, truth)),
        [Section("Classes", pictures=pictures), calibrated],
        warnings,
        learnt,
        sex_wording(metrics),
        score_group,
    )


def _classes(male_scores: np.ndarray) -> np.ndarray:
    return (male_scores >= LEAST_MALE_SCORE).astype(int)
