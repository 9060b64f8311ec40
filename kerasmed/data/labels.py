"""Turning a table's cells into grades, numbers, sexes and dates. A bad cell raises ValueError with the reason."""

import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from kerasmed.data.cases import Case
from kerasmed.errors import InputError

SEXES = {
    "F": ("f", "female", "woman", "w", "여", "여자", "여성", "女"),
    "M": ("m", "male", "man", "남", "남자", "남성", "男"),
}


def grade_parser(stated: Sequence[str] | None) -> Callable[[str], str]:
    """Make a parser that gives a grade's one name: `2.0` and `BAPL 2` are "2". Words need a stated order."""
    names = _stated_grades(stated or ())
    by_key = {_plain(name): name for name in names}

    def parse(cell: str) -> str:
        number = _grade_number(cell)
        if names and (grade := by_key.get(number or _plain(cell))):
            return grade
        if names:
            flag = shlex.join([*names, number or cell])
            raise ValueError(f'grade "{cell}" is not one of {", ".join(names)}. To add it, pass --grades {flag}.')
        if number is None:
            raise ValueError(
                f'grade "{cell}" is not a whole number. Correct it or, if grades are words, list them from'
                " lowest to highest, as in --grades negative mild severe."
            )
        return number

    return parse


def order_grades(cases: Iterable[Case], stated: Sequence[str] | None) -> tuple[str, ...]:
    """The grades from lowest to highest: as stated, or else the cases' own numbers."""
    if stated:
        return _stated_grades(stated)
    grades = tuple(sorted({str(case.label) for case in cases}, key=int))
    if len(grades) < 2:
        raise InputError(f"Training needs two or more grades; the table has only {', '.join(grades) or 'none'}.")
    return grades


def parse_number(cell: str) -> float:
    """Read a number with a decimal point or comma. Ages and scores have no thousands, so `1,234` is 1.234."""
    text = _plain(cell).replace("−", "-")
    if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", text):
        raise ValueError(f'"{cell}" is not a number. Write it as 61.5 or 61,5, with no unit.')
    return float(text.replace(",", "."))


def parse_sex(cell: str) -> str:
    """Give "F" or "M". Codes are refused: 1 is male in some cohorts and female in others."""
    for sex, words in SEXES.items():
        if _plain(cell).rstrip(".") in words:
            return sex
    raise ValueError(f'sex "{cell}" is not F or M.')


def date_readings(cell: str) -> set[str]:
    """The days, as YYYYMMDD, that a cell may mean: two for `01/02/2024`."""
    text = _plain(cell)
    if found := re.match(r"(\d{4})(\d\d)(\d\d)(?!\d)", text) or re.match(r"(\d{4})\D+(\d\d?)\D+(\d\d?)(?!\d)", text):
        return {f"{found[1]}{found[2]:0>2}{found[3]:0>2}"}
    if found := re.match(r"(\d\d?)\D+(\d\d?)\D+(\d{4})(?!\d)", text):
        return {f"{found[3]}{found[1]:0>2}{found[2]:0>2}", f"{found[3]}{found[2]:0>2}{found[1]:0>2}"}
    raise ValueError(f'"{cell}" is not a date. Write it as 2024-01-31.')


def _plain(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


def _grade_number(cell: str) -> str | None:
    found = re.fullmatch(r"(?:(?:bapl|grade)[ _:-]*)?([+-]?\d{1,9})(?:[.,]0*)?", _plain(cell))
    return str(int(found[1])) if found else None


def _stated_grades(stated: Sequence[str]) -> tuple[str, ...]:
    names = tuple(_grade_number(name) or name.strip() for name in stated)
    if names and len(set(map(_plain, names))) < max(len(names), 2):
        raise InputError(f"--grades needs two or more different grades, with spaces between; received {list(stated)}.")
    return names
