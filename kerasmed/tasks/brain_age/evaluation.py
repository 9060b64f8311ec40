"""A run's results: the ensemble's scores, each member's, and the report's sections."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kerasmed.evaluation.classification import auc
from kerasmed.evaluation.intervals import NOT_NEGATIVE, Bootstrap, Estimate
from kerasmed.reports.names import title_of
from kerasmed.reports.results import Results, Section
from kerasmed.tasks.brain_age import figures
from kerasmed.tasks.brain_age.calibration import cross_calibrated
from kerasmed.tasks.brain_age.comparison import with_comparison
from kerasmed.tasks.brain_age.groups import group_of
from kerasmed.tasks.brain_age.scoring import score, sex_answer
from kerasmed.tasks.brain_age.settings import BrainAgeSettings
from kerasmed.tasks.brain_age.targets import targets_of
from kerasmed.tasks.brain_age.wording import with_training
from kerasmed.training.run_folder import Outcome


def evaluate(outcomes: Sequence[Outcome], settings: BrainAgeSettings) -> Results:
    cases = [outcome.case for outcome in outcomes]
    groups = np.array([group_of(case) for case in cases])
    if settings.target == "age":
        ages, spreads = column(outcomes, "age"), column(outcomes, "spread")
        answers = pd.DataFrame(cross_calibrated(targets_of(cases), ages, spreads, _folds(outcomes), groups == ""))
    else:
        answers = pd.DataFrame(map(sex_answer, column(outcomes, "male_score")))
    if not any(groups):
        return _evaluate_controls(outcomes, answers, settings)

    controls = [outcome for outcome in outcomes if not group_of(outcome.case)]
    results = _evaluate_controls(controls, answers[groups == ""], settings)
    table = answers.assign(group=np.where(groups == "", "controls", groups), **_members(outcomes, settings))
    return replace(with_comparison(results, cases, answers), predictions=table)


def _evaluate_controls(outcomes: Sequence[Outcome], answers: pd.DataFrame, settings: BrainAgeSettings) -> Results:
    """Without --group, everyone is one."""
    cases = [outcome.case for outcome in outcomes]
    truth = targets_of(cases)
    is_age = settings.target == "age"
    members = _members(outcomes, settings)
    baselines = {"mean_age": column(outcomes, "mean")} if is_age else {"commonest": column(outcomes, "mean").round()}
    baselines["elastic_net"] = column(outcomes, "elastic_net")
    if "ridge" in members:  # alone, it is often the strongest simple rival
        baselines["ridge"] = members["ridge"]
    results = score(cases, answers, baselines, _folds(outcomes))

    bootstrap = Bootstrap([case.patient for case in cases])
    headline = "mae" if is_age else "auc"

    def headline_of(predicted: np.ndarray) -> Estimate:
        if is_age:
            return bootstrap.mean(np.abs(predicted - truth), NOT_NEGATIVE)
        return auc(bootstrap, truth == 1, predicted)

    metrics = dict(results.metrics)
    metrics[f"{headline}_networks"] = headline_of(np.mean([members[name] for name in settings.members], axis=0))
    for name, predicted in members.items():
        metrics[f"{headline}_{name}"] = headline_of(predicted)
    metrics[f"{headline}_less_elastic_net"] = metrics[headline] - results.baselines["elastic_net"][headline]

    compared = members | {"elastic_net": baselines["elastic_net"]}
    wording = with_training(results.wording, settings, headline)
    correlations = pd.DataFrame(compared).rename(columns=lambda name: title_of(name, wording)).sub(truth, axis=0).corr()
    overview = correlations.map("{:.2f}".format).reset_index(names="Member")
    overview.insert(1, title_of(headline, wording), [headline_of(predicted) for predicted in compared.values()])
    text = (
        "Each alone, and the correlations of their errors: the lower a pair's, the more it gains from averaging. "
        "The Elastic Net is a baseline, not a member."
    )
    sections = [
        *results.sections,
        Section("Members", text, overview, [figures.correlations(correlations)]),
        Section("Saliency", pictures=[figures.saliency(outcome["saliency"] for outcome in outcomes)]),
    ]

    warnings = list(results.warnings)
    if refused := sum(not outcome["valid"] for outcome in outcomes):
        warnings.append(f"The exported model would refuse {refused} of these scans as not valid.")
    table = results.predictions.assign(**compared)
    return replace(results, metrics=metrics, predictions=table, sections=sections, warnings=warnings, wording=wording)


def _members(outcomes: Sequence[Outcome], settings: BrainAgeSettings) -> dict[str, np.ndarray]:
    # The last name is left over where the ensemble has no ridge regression.
    return dict(zip([*settings.members, "ridge"], column(outcomes, "members").T, strict=False))


def _folds(outcomes: Sequence[Outcome]) -> np.ndarray:
    return np.array([outcome.fold for outcome in outcomes])


def column(outcomes: Sequence[Outcome], name: str) -> np.ndarray:
    return np.array([outcome[name] for outcome in outcomes], float)
