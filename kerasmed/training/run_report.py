"""A run's results on disk: the report with its files, metrics.json, predictions.csv and the held-out masks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from kerasmed.data.cases import Case, Cohort
from kerasmed.data.tables import write_table
from kerasmed.digests import digest
from kerasmed.files import atomic_write
from kerasmed.reports.cohort import flow
from kerasmed.reports.comparison import write_draws
from kerasmed.reports.names import counted
from kerasmed.reports.pictures import photo
from kerasmed.reports.results import Results, Section
from kerasmed.training.cache import Prepared
from kerasmed.training.run_folder import Outcome, Run
from kerasmed.training.settings import Settings
from kerasmed.training.splits import Split
from kerasmed.training.task import Task

MOST_REGISTRATIONS_SHOWN = 200
REGISTRATIONS_UNFOLDED = 12


def write_results(
    run: Run,
    task: Task,
    results: Results,
    *,
    cohort: Cohort,
    cases: Sequence[Prepared],
    splits: Sequence[Split],
    outcomes: Sequence[Outcome],
    warnings: Sequence[str],
) -> None:
    """`cases` include those that were left out, and `splits` index the others."""
    from kerasmed.reports.attachments import write_beside  # Matplotlib is slow to import
    from kerasmed.reports.report import Report

    settings = task.settings
    usable = [case.case for case in cases if not case.problem]
    left_out = [case for case in cases if case.problem]
    compared = {index: outcomes[index].case for index in results.compared}
    scored = [outcome.case for index, outcome in enumerate(outcomes) if index not in compared]
    unscored = _unscored(usable, splits)

    warnings = [*results.warnings, *warnings]
    if left_out:
        numbers = ", ".join(str(case.number) for case in left_out)
        warnings.append(f"{len(left_out)} of {len(cases)} cases failed preparation and were left out: {numbers}.")
    if settings.shuffle_labels:
        warnings.append("This is a control: the labels were shuffled.")

    trained_on = [case for some in unscored.values() for case in some]
    unscored = {**unscored, "compared with the controls": list(compared.values())}
    report = Report(
        title=task.title,
        headline=task.headline,
        simulated=settings.is_simulated,
        is_cohort_simulated=settings.is_simulated,
        results=replace(results, warnings=warnings),
        cases=scored,
        trained_on=trained_on,
        left_out=len(left_out),
        flow=flow(cohort, [(case.case, case.problem) for case in left_out], unscored, scored),
        by=settings.by,
        design=_design(settings, splits, trained_on),
        methods=[results.wording.training, _validation(settings, splits, usable)],
        appendix=[
            *_learning_curves(run),
            *(replace(section, shown=REGISTRATIONS_UNFOLDED) for section in registrations(cases)),
            _settings(settings),
        ],
    )

    for name, write in results.masks.items():
        if not (run.folder / name).exists():  # a run's outcomes never change
            with atomic_write(run.folder / name) as draft:
                write(draft)
    write_table(run.folder / "predictions.csv", _predictions_table(results, outcomes, left_out))
    cohort_key = digest(sorted((outcome.case.patient, outcome.prepared.content) for outcome in outcomes))
    write_draws(run.folder, cohort_key, results.metrics)
    write_beside(run.folder, report.files())


def registrations(cases: Sequence[Prepared]) -> list[Section]:
    registered = [case for case in cases if "picture" in case and "quality" in case]
    worst = sorted(registered, key=lambda case: (not case.problem, float(case["quality"])))[:MOST_REGISTRATIONS_SHOWN]
    pictures = [
        photo(case["picture"], f"Case {case.number}, quality {case['quality']:.2f}. {case.problem}") for case in worst
    ]
    text = f"The {len(worst)} worst of {len(registered)}, worst first. The line is the edge of the template's brain."
    return [Section("Registrations", text, pictures=pictures)] if pictures else []


def _unscored(usable: Sequence[Case], splits: Sequence[Split]) -> Mapping[str, list[Case]]:
    """The cases that no fold tests, by why not."""
    if len(splits) == 1:
        parts = {"used for training": splits[0].train, "used for validation": splits[0].validation}
    else:
        tested = {index for split in splits for index in split.test}
        parts = {"the starting model had seen the patient": sorted(set(range(len(usable))) - tested)}
    return {reason: [usable[index] for index in indices] for reason, indices in parts.items()}


def _design(settings: Settings, splits: Sequence[Split], trained_on: Sequence[Case]) -> str:
    if settings.shuffle_labels:
        return "The labels were shuffled, as a control that should fall to chance."
    if len(splits) == 1:
        return f"They were held out from training, which used {counted(_patients(trained_on), 'other patient')}."
    if settings.leave_site_out:
        return "Each site was scored by a model that was trained on the other sites."
    return f"Each patient was scored by a model that had not seen them, in {len(splits)}-fold cross-validation."


def _validation(settings: Settings, splits: Sequence[Split], usable: Sequence[Case]) -> str:
    if len(splits) == 1:
        (split,) = splits
        train, validation, test = (
            _patients([usable[i] for i in part]) for part in (split.train, split.validation, split.test)
        )
        text = (
            f"The patients were split once: {train} for training, {validation} for validation and {test} for testing."
        )
    else:
        scheme = "leaving out one site at a time" if settings.leave_site_out else "split by patient"
        text = f"Performance was estimated by {len(splits)}-fold cross-validation, {scheme}."
        if any(split.validation for split in splits):
            text += " Some of each fold's training patients were kept for validation."
        text += " A final model was then trained for export, and was not itself tested."
    text += f" The random seed was {settings.seed}."
    if settings.shuffle_labels:
        text += " The labels were shuffled, as a control."
    return text


def _patients(cases: Sequence[Case]) -> int:
    return len({case.patient for case in cases})


def _learning_curves(run: Run) -> list[Section]:
    from kerasmed.reports.figures import learning_curves

    histories = run.histories().items()
    curves = [learning_curves(folds, f'Training of "{name}", with a line for each fold') for name, folds in histories]
    return [Section("Learning curves", pictures=curves)] if curves else []


def _settings(settings: Settings) -> Section:
    given = [
        f"{name}: {' '.join(map(str, value)) if isinstance(value, tuple) else value}"
        for name, value in settings.method().items()
        if value not in (None, ())
    ]
    return Section("Settings", f"{', '.join(given)}\nThe case numbers in this report are explained in predictions.csv.")


def _predictions_table(results: Results, outcomes: Sequence[Outcome], left_out: Sequence[Prepared]) -> pd.DataFrame:
    def key(cases: Sequence[Outcome] | Sequence[Prepared]) -> pd.DataFrame:
        rows = [(each.number, each.case.id, each.case.patient) for each in cases]
        return pd.DataFrame(rows, columns=["case", "id", "patient"])

    table = key(outcomes).assign(fold=[outcome.fold for outcome in outcomes])
    table = table.join(results.predictions.reset_index(drop=True))
    if left_out:
        table = pd.concat([table.astype(object), key(left_out).assign(problem=[case.problem for case in left_out])])
    return table.sort_values("case")
