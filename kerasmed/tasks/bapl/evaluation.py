"""The metrics, table and report sections of a grading run."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kerasmed.evaluation.calibration import cross_calibrated
from kerasmed.evaluation.classification import auc, class_metrics, diagnose
from kerasmed.evaluation.intervals import Bootstrap, Estimate
from kerasmed.imaging.regions import READ_REGIONS
from kerasmed.reports import figures
from kerasmed.reports.pictures import photo
from kerasmed.reports.results import Results, Section
from kerasmed.tasks.bapl import figures as pet_figures
from kerasmed.tasks.bapl.decisions import LEAST_CONFIDENCE, confidence_in, needs_review
from kerasmed.training.run_folder import Outcome

MISTAKES_SHOWN = 6
_BASELINE_TITLES = {"suvr": "Thresholds on SUVR", "regional": "Regression on the regional SUVRs"}


def evaluate(outcomes: Sequence[Outcome], grades: Sequence[str], method: str) -> Results:
    def column(name: str) -> np.ndarray:
        return np.array([outcome[name] for outcome in outcomes])

    patients, folds = [outcome.case.patient for outcome in outcomes], np.array([outcome.fold for outcome in outcomes])
    truth = np.array([grades.index(str(outcome.case.label)) for outcome in outcomes])
    predicted, by_slice, suvr = column("grade"), column("slice_probabilities"), column("suvr")
    baselines = {"commonest": column("commonest"), "suvr": column("suvr_grade"), "regional": column("regional_grade")}
    probabilities = cross_calibrated(by_slice.mean(axis=1), truth, folds)
    confidence = confidence_in(predicted, probabilities, np)
    referred = needs_review(predicted, probabilities, baselines["suvr"], np)
    right, bootstrap = predicted == truth, Bootstrap(patients)
    metrics, scores, graded = score_grades(bootstrap, grades, truth, predicted, probabilities, suvr, baselines)
    metrics |= {
        "referred_share": bootstrap.share(referred),
        "accuracy_not_referred": bootstrap.within(~referred).share(right),
    }

    names = np.array(grades)
    table = pd.DataFrame({"true_grade": names[truth], "grade": names[predicted], "needs_review": referred})
    table[[f"probability_{name}" for name in grades]] = probabilities
    table[["suvr", *(f"suvr_{name}" for name in READ_REGIONS)]] = np.c_[suvr, column("regional_suvr")]
    table["suvr_grade"] = names[baselines["suvr"]]
    table["regional_grade"] = names[baselines["regional"]]
    if by_slice.shape[1] > 1:
        metrics["slice_accuracy"] = bootstrap.share((by_slice.argmax(axis=2) == truth[:, None]).mean(axis=1))
        for index, votes in enumerate(by_slice.argmax(axis=2).T, start=1):
            table[f"slice_{index}_grade"] = names[votes]

    mistakes = [
        photo(
            pet_figures.overview(outcomes[index].prepared["volume"]),
            f"Case {outcomes[index].number}: grade {names[truth[index]]}, called {names[predicted[index]]} with "
            f"probability {confidence[index]:.2f}; SUVR {suvr[index]:.2f}",
        )
        for index in np.argsort(-confidence)
        if not right[index]
    ][:MISTAKES_SHOWN]
    sections = [
        Section("Method", method),
        *graded,
        Section(
            "Knowing when not to answer",
            f"A scan is referred for review if its grade's probability is under {LEAST_CONFIDENCE}, or if SUVR gives "
            "another grade. Each fold's probabilities are calibrated on the other folds.",
            pictures=[pet_figures.referral(confidence, right, referred)],
        ),
        Section("Most confidently wrong", "" if mistakes else "No scan was graded wrongly.", pictures=mistakes),
    ]
    if outcomes[0]["features"].shape[-1] == 2:
        first = np.flatnonzero(folds == folds.min()).tolist()
        plot = pet_figures.features(np.array([outcomes[index]["features"] for index in first]), truth[first], grades)
        sections.append(Section("Features", pictures=[plot]))
    learnt, warnings = diagnose(
        patients, truth, predicted, grades, {"SUVR": baselines["suvr"], "regional SUVRs": baselines["regional"]}
    )
    return Results(metrics, scores, table, sections, warnings, learnt)


def score_grades(
    bootstrap: Bootstrap,
    grades: Sequence[str],
    truth: np.ndarray,
    predicted: np.ndarray,
    probabilities: np.ndarray,
    suvr: np.ndarray,
    baselines: dict[str, np.ndarray],
) -> tuple[dict[str, Estimate], dict[str, dict[str, Estimate]], list[Section]]:
    """The network's metrics, each baseline's, and their figures: what cross-validation and a new cohort share."""
    readings = {"positive": 1, "highest": len(grades) - 1}  # the lowest grade that each binary reading counts

    def score(calls: np.ndarray, scores: dict[str, np.ndarray]) -> dict[str, Estimate]:
        found = class_metrics(bootstrap, truth, calls, grades, ordered=True)
        for name, lowest in readings.items():
            found[f"{name}_accuracy"] = bootstrap.share((calls >= lowest) == (truth >= lowest))
            if name in scores:
                found[f"{name}_auc"] = auc(bootstrap, truth >= lowest, scores[name])
        return found

    chances = {name: probabilities[:, lowest:].sum(axis=1) for name, lowest in readings.items()}
    metrics = score(predicted, chances)
    others = {
        name: score(calls, dict.fromkeys(readings, suvr) if name == "suvr" else {}) for name, calls in baselines.items()
    }
    tables = [figures.confusion(truth, predicted, grades, "The network")]
    for name, title in _BASELINE_TITLES.items():
        if name in baselines:
            metrics[f"accuracy_over_{name}"] = metrics["accuracy"] - others[name]["accuracy"]
            tables.append(figures.confusion(truth, baselines[name], grades, title))
    tables.append(pet_figures.suvr_by_grade(suvr, truth, predicted == truth, grades))
    curves = [
        figures.roc(truth >= lowest, {"network": chances[name], "SUVR": suvr}, _reading(name, grades, lowest))
        for name, lowest in readings.items()
    ]
    return metrics, others, [Section("Grades", pictures=tables), Section("Binary readings", pictures=curves)]


def _reading(name: str, grades: Sequence[str], lowest: int) -> str:
    return f'"{name}": {", ".join(grades[lowest:])} against {", ".join(grades[:lowest])}'
