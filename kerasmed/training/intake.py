"""From the user's files to a checked and prepared cohort, with every problem found at once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from kerasmed.data.cases import Case
from kerasmed.errors import InputError, raise_problems
from kerasmed.evaluation.confounds import confounds
from kerasmed.files import atomic_write
from kerasmed.progress import say
from kerasmed.reports.groups import require_columns
from kerasmed.serving import layout
from kerasmed.startup import start_tensorflow
from kerasmed.training.cache import Prepared, prepare_cases
from kerasmed.training.cache_folder import cache_folder
from kerasmed.training.task import C, Task


@dataclass(frozen=True)
class Intake:
    prepared: list[Prepared]
    problems: list[str]  # these stop a run

    @property
    def usable(self) -> list[Prepared]:
        return [case for case in self.prepared if not case.problem]

    @property
    def left_out(self) -> list[Prepared]:
        return [case for case in self.prepared if case.problem]


def read_headers(task: Task[Any, C]) -> C:
    """The cases whose headers are sound, and what is wrong with the others."""
    settings = task.settings
    data, labels = (settings.data, settings.labels) if settings.data else _simulated(task)
    cohort = task.read(data, labels)
    if not cohort.problems:  # otherwise rows are missing
        require_columns(cohort.cases, settings.by)
    sound = []
    problems = list(cohort.problems)
    for case in cohort.cases:
        try:
            task.check(cohort, case)
            sound.append(case)
        except InputError as error:
            problems.append(str(error))
    if settings.shuffle_labels:
        sound = _shuffled(sound, settings.seed)
    return replace(cohort, cases=sound, problems=problems)


def prepare(task: Task[Any, C], cohort: C, meanwhile: Callable[[], None] | None = None) -> Intake:
    prepared, unreadable = prepare_cases(cohort.cases, task.preparation(cohort), meanwhile)
    usable = [case for case in prepared if not case.problem]
    problems = [*unreadable, *_shared_scans(prepared)]
    if usable:
        problems += task.check_prepared(cohort, usable)
    return Intake(prepared, problems)


def require_prepared(task: Task[Any, C], cohort: C) -> Intake:
    """Prepare the cohort, stop at its problems, and tell the user of all else."""
    found = prepare(task, cohort, meanwhile=start_tensorflow)
    raise_problems(found.problems)
    for note in (*cohort.notes, *confounds(cohort.cases)):
        say(note)
    for case in found.left_out:
        say(f"Left out: {case.case.source.path}: {case.problem}")
    return found


def seen_before(cases: Sequence[Prepared], fingerprints: set[str]) -> set[int]:
    """The positions of all cases of the patients of whom any scan has one of these fingerprints."""
    patients = {case.case.patient for case in cases if layout.fingerprints(case) & fingerprints}
    return {index for index, case in enumerate(cases) if case.case.patient in patients}


def _simulated(task: Task) -> tuple[Path, Path | None]:
    patients = task.settings.patients or task.simulated_patients
    folder = cache_folder() / "simulated" / f"{task.name}-{task.version}-{patients}"
    say(f"No --data was given: using a simulated cohort of {patients}, in {folder}")
    folder.parent.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with atomic_write(folder) as draft:
                draft.mkdir()
                task.simulate(draft, patients)
    labels = folder / "labels.csv"
    return folder, labels if labels.exists() else None


def _shuffled(cases: Sequence[Case], seed: int) -> list[Case]:
    if any(case.label is None for case in cases):
        raise InputError("--shuffle-labels needs a task with one label a case.")
    order = np.random.default_rng([seed, len(cases)]).permutation(len(cases))
    return [replace(case, label=cases[other].label) for case, other in zip(cases, order, strict=True)]


def _shared_scans(cases: Sequence[Prepared]) -> list[str]:
    by_content = defaultdict(list)
    for case in cases:
        by_content[case.content].append(case.case)

    problems = []
    for copies in by_content.values():
        patients = [case.patient for case in copies]
        if len(set(patients)) > 1:
            paths = " and ".join(str(case.source.path) for case in copies)
            problems.append(
                f"{paths} hold the same scan under different patients ({', '.join(patients)}), "
                "which would leak across folds. Keep one."
            )
    return problems
