"""What divides a cohort in a report: site, sex, and the table's columns that `--by` names."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kerasmed.data.cases import Case
from kerasmed.data.cohort import AGE_NAMES, UNKNOWN, usual_spellings
from kerasmed.data.labels import parse_number
from kerasmed.data.names import bare, caseless
from kerasmed.errors import InputError

TRAITS = ("site", "sex")  # shown unasked
MOST_GROUPS = 50
MOST_CODES = 6  # a column with more different numbers than this is a measurement
NOT_STATED = "not stated"


def require_columns(cases: Sequence[Case], by: Sequence[str], flag: str = "--by") -> None:
    """Raise `InputError` unless each name is a column that puts patients into groups, and so identifies no one."""
    headings = _headings(cases)
    traits = {trait for case in cases for trait in case.traits}
    for name in by:
        if bare(name) not in {*map(bare, headings), *traits}:
            listed = ", ".join(f'"{heading}"' for heading in headings)
            advice = f"Choose from {listed}." if headings else "Give a table that has it, with --labels."
            raise InputError(f'{flag}: there is no column "{name}", other than any that names the patients. {advice}')
        values = values_of(cases, name)
        if values.isna().all():
            raise InputError(f'{flag}: the column "{name}" is empty.')
        patients = len({case.patient for case, value in zip(cases, values.notna(), strict=True) if value})
        if not is_measurement(values) and values.nunique() > min(MOST_GROUPS, max(2, patients - 1)):
            raise InputError(
                f'{flag}: the column "{name}" has {values.nunique()} different values for {patients} patients. '
                f"Name a column of numbers, or of up to {MOST_GROUPS} groups that patients share."
            )


def values_of(cases: Sequence[Case], name: str) -> pd.Series:
    """Each case's value in a column, missing where it is unknown. A measurement comes as numbers, all else as text."""
    if _is_trait(cases, name):
        cells = [case.traits.get(bare(name), "") for case in cases]
        return pd.Series([None if caseless(cell) in UNKNOWN else cell for cell in cells], dtype=object)

    heading = title_for(cases, name)
    cells = [case.cells.get(heading, "") for case in cases]
    usual = usual_spellings([cell for cell in cells if caseless(cell) not in UNKNOWN])
    values = pd.Series([usual.get(cell) for cell in cells], dtype=object)
    try:
        numbers = values.map(parse_number, na_action="ignore").astype(float)
    except ValueError:
        return values
    return numbers if numbers.nunique() > MOST_CODES else values


def title_for(cases: Sequence[Case], name: str) -> str:
    """A trait's name, or a column's heading as the table spells it."""
    if _is_trait(cases, name):
        return bare(name).capitalize()
    headings = [heading for heading in _headings(cases) if bare(heading) == bare(name)]
    return name if name in headings else next(iter(headings), name)


def ages_of(cases: Sequence[Case]) -> pd.Series:
    """From the table's column of ages, if it has one. What is not a number counts as not stated."""
    heading = next((each for each in _headings(cases) if is_age(each)), "")
    cells = pd.Series([case.cells.get(heading, "").replace(",", ".") for case in cases])
    return pd.to_numeric(cells, errors="coerce").astype(float).where(np.isfinite)


def is_age(heading: str) -> bool:
    return bare(heading) in map(bare, AGE_NAMES)


def is_measurement(values: pd.Series) -> bool:
    return values.dtype.kind == "f"


def groups_of(values: pd.Series) -> dict[str, np.ndarray]:
    """Each group's name, and which cases are in it. A measurement is cut into thirds."""
    if is_measurement(values):
        low, high = values.dropna().quantile([1 / 3, 2 / 3], interpolation="lower")
        members = {
            f"up to {low:g}": values <= low,
            f"over {low:g}, up to {high:g}": (values > low) & (values <= high),
            f"over {high:g}": values > high,
        }
    else:
        members = {name: values == name for name in sorted(values.dropna().unique(), key=_in_natural_order)}
    members[NOT_STATED] = members.get(NOT_STATED, False) | values.isna()
    return {name: inside.to_numpy(bool) for name, inside in members.items() if inside.any()}


def _in_natural_order(name: str) -> str:
    """Site 2 comes before site 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), caseless(name))


def _is_trait(cases: Sequence[Case], name: str) -> bool:
    """Site and sex never come from the cells, where `--columns` may have turned them off."""
    return bare(name) in TRAITS or any(bare(name) in case.traits for case in cases)


def _headings(cases: Sequence[Case]) -> list[str]:
    return list(dict.fromkeys(heading for case in cases for heading in case.cells))
