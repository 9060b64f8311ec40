"""Each group of patients' delta beside the controls', adjusted for age, sex and site."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kerasmed.data.cases import Case
from kerasmed.evaluation.adjustment import adjusted_difference
from kerasmed.evaluation.intervals import Bootstrap
from kerasmed.reports.groups import NOT_STATED, values_of
from kerasmed.reports.names import in_words, listed
from kerasmed.reports.results import Results, Section
from kerasmed.tasks.brain_age.groups import group_of


def with_comparison(results: Results, cases: Sequence[Case], answers: pd.DataFrame) -> Results:
    """`results` are the controls'. `cases` and their `answers` are everyone's."""
    groups = np.array([group_of(case) for case in cases])
    bootstrap = Bootstrap([case.patient for case in cases])
    ages, deltas = answers["true_age"].to_numpy(float), answers["delta"].to_numpy(float)
    covariates = {"age": ages[:, None]}
    for trait in ("sex", "site"):
        indicators = pd.get_dummies(values_of(cases, trait).fillna(NOT_STATED), drop_first=True)
        if not indicators.empty:
            covariates[trait] = indicators.to_numpy(float)
    adjusted = f"adjusted for {listed(list(covariates))}"

    metrics, names, rows, findings, warnings = {}, {}, [], [], []
    for group in sorted(set(groups)):
        members = bootstrap.within(groups == group)
        portrait = [round(members.patients()), members.mean(ages), members.mean(deltas)]
        if not group:
            rows.append(["controls", *portrait, ""])
            continue
        pair = bootstrap.within((groups == group) | (groups == ""))
        difference = adjusted_difference(pair, deltas, groups == group, np.hstack([*covariates.values()]))
        rows.append([group, *portrait, difference])
        metrics[f"delta_difference_{group}"] = difference
        names[f"delta_difference_{group}"] = f'delta of "{group}" less the controls\', {adjusted} (years)'
        if np.isnan(difference.value):
            warnings.append(f'"{group}" cannot be compared with the controls: it differs wholly in site or sex.')
        else:
            findings.append(f'The delta of "{group}" less the controls\' was {in_words(difference, " years")}.')
    if outside := np.count_nonzero((ages < ages[groups == ""].min() - 5) | (ages > ages[groups == ""].max() + 5)):
        warnings.append(f"{outside} patients' ages lie over 5 years beyond the controls', so their deltas are unsure.")

    table = pd.DataFrame(rows, columns=["Group", "People", "Mean age", "Mean delta", "Less the controls', adjusted"])
    method = (
        "Only the controls were learnt from, and the other metrics are theirs. Each patient was judged by one fold's "
        f"model. Each group's delta was compared with the controls' by linear regression, {adjusted}."
    )
    wording = replace(
        results.wording,
        names={**results.wording.names, **names},
        finding=" ".join([f"Those scored are the controls, and each difference is {adjusted}.", *findings]),
        scoring=f"{results.wording.scoring} {method}",
    )
    return replace(
        results,
        metrics={**results.metrics, **metrics},
        sections=[Section("Patients and controls", method, table), *results.sections],
        warnings=[*results.warnings, *warnings],
        wording=wording,
        compared=np.flatnonzero(groups != "").tolist(),
    )
