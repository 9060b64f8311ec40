"""Several scans of one patient: whose each scan is, and how fast their Centiloids change."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kerasmed.data.cases import Case
from kerasmed.data.cohort import HEADINGS, read_cohort
from kerasmed.data.columns import Columns
from kerasmed.data.labels import date_readings
from kerasmed.data.patients import placeholders_among
from kerasmed.errors import raise_problems
from kerasmed.progress import say

LEAST_DAYS = 90  # over a shorter time, a rate is mostly noise
_YEAR = 365.25


class Visit(NamedTuple):
    day: date
    centiloids: float
    uncertainty: float
    tracer: str


class Change(NamedTuple):
    per_year: float
    uncertainty: float


def read_visits(data: Path, table: Path, columns: Columns, encoding: str) -> list[Case]:
    """The scans that a table lists, with their patients and dates."""
    cohort = read_cohort(
        data,
        table,
        label_names=(*HEADINGS["date"], "date", "visit_date"),
        parse_label=_parse_day,
        modality="PT",
        columns=replace(columns, label=columns.date or columns.label, date=""),
        encoding=encoding,
    )
    raise_problems(cohort.problems)
    for note in cohort.notes:
        say(note)
    return [
        replace(case, label=None, traits={"patient": case.patient, "date": str(case.label)}) for case in cohort.cases
    ]


def identity_of(case: Case) -> dict[str, str]:
    """The columns that trace a row to its study, where they are known."""
    origin = case.source.origin
    columns = {"patient_id": case.traits.get("patient") or origin.patient, "study_date": case.traits.get("date", "")}
    with suppress(ValueError):  # anonymisers leave dates such as 00000000
        columns["study_date"] = columns["study_date"] or date.fromisoformat(origin.date).isoformat()
    columns["accession_number"] = origin.accession
    return {name: value for name, value in columns.items() if value}


def in_order_of_date(cases: Sequence[Case]) -> list[Case]:
    """So that each scan is compared with the ones before it."""
    counts = Counter(identity_of(case)["patient_id"] for case in cases if _can_be_followed(case))
    for patient, count in counts.items():
        if count > 1:
            say(f'{count} scans are followed as one patient, "{patient}".')
    return sorted(cases, key=lambda case: identity_of(case).get("study_date", ""))


def visits_of(case: Case, own: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> list[Visit]:
    """This scan's row and the patient's rows of earlier days, oldest first."""
    if not _can_be_followed(case) or own["centiloid_estimate"] is None:
        return []
    earlier = [
        row
        for row in rows
        if row.get("patient_id") == own["patient_id"]
        and row.get("centiloid_estimate") is not None
        and "" < row.get("study_date", "") < own["study_date"]
    ]
    by_day = {row["study_date"]: row for row in (*earlier, own)}  # of two reconstructions, the later row
    return [
        Visit(date.fromisoformat(day), row["centiloid_estimate"], row["centiloid_uncertainty"], row["tracer"])
        for day, row in sorted(by_day.items())
    ]


def change_over(visits: Sequence[Visit]) -> Change | None:
    """The slope of the line through the visits, with its 95% uncertainty."""
    if not visits or (visits[-1].day - visits[0].day).days < LEAST_DAYS:
        return None
    years = np.array([(visit.day - visits[0].day).days / _YEAR for visit in visits])
    weights = (years - years.mean()) / np.square(years - years.mean()).sum()
    # A visit's uncertainty is that of a difference between two scans.
    errors = np.array([visit.uncertainty for visit in visits]) / np.sqrt(2)
    return Change(float(weights @ [visit.centiloids for visit in visits]), float(np.linalg.norm(weights * errors)))


def _can_be_followed(case: Case) -> bool:
    is_placeholder = "patient" not in case.traits and placeholders_among([case.source], of_several=False)
    return not is_placeholder and {"patient_id", "study_date"} <= identity_of(case).keys()


def _parse_day(cell: str) -> str:
    days = set()
    for reading in date_readings(cell):
        with suppress(ValueError):
            days.add(date.fromisoformat(reading).isoformat())
    if len(days) != 1:
        meaning = f"may be {' or '.join(sorted(days))}" if days else "is not a date"
        raise ValueError(f'"{cell}" {meaning}. Write it as 2024-01-31.')
    return days.pop()
