"""A cohort of controls and patients, where only the controls are learnt from."""

from collections.abc import Sequence
from dataclasses import replace

from kerasmed.data.cases import Case
from kerasmed.data.names import bare
from kerasmed.errors import InputError
from kerasmed.reports.groups import is_measurement, require_columns, values_of
from kerasmed.training.splits import Split

CONTROLS = ("control", "controls", "healthy", "healthy control", "normal", "HC", "CN", "NC", "CU", "정상", "대조군")
_TRAIT = "compared"  # a patient's group. A control has none


def group_of(case: Case) -> str:
    """Empty for a control."""
    return case.traits.get(_TRAIT, "")


def with_groups(cases: Sequence[Case], column: str, controls: str | None) -> list[Case]:
    require_columns(cases, [column], "--group")
    groups = values_of(cases, column)
    if is_measurement(groups):
        raise InputError(f'--group: the column "{column}" holds a measurement. Name one of diagnoses or codes.')
    if unknown := [case.id for case, is_unknown in zip(cases, groups.isna(), strict=True) if is_unknown]:
        raise InputError(f'--group: the column "{column}" is empty for {", ".join(unknown)}. Fill it in.')

    names = sorted(groups.unique())
    wanted = {bare(name) for name in ([controls] if controls else CONTROLS)}
    healthy = [name for name in names if bare(name) in wanted]
    if not healthy or len(healthy) == len(names):
        listed = ", ".join(f'"{name}"' for name in names)
        raise InputError(f'--group: "{column}" needs controls and others, and has {listed}. Name them with --controls.')
    return [
        case if group in healthy else replace(case, traits={**case.traits, _TRAIT: group})
        for case, group in zip(cases, groups, strict=True)
    ]


def controls_among(cases: Sequence[Case]) -> list[int]:
    return [index for index, case in enumerate(cases) if not group_of(case)]


def in_cohort(split: Split, controls: Sequence[int]) -> Split:
    """From positions among the controls to those in the whole cohort."""
    return Split(*([controls[index] for index in part] for part in (split.train, split.validation, split.test)))


def with_patients_tested(folds: Sequence[Split], cases: Sequence[Case], *, by_site: bool) -> list[Split]:
    """Deal each group's patients among the folds, so that the same models judge them and the controls.

    Whoever is a control at another visit goes to the fold that has not learnt from them.
    """
    fold_of = {cases[index].patient: number for number, fold in enumerate(folds) for index in fold.test}
    sites = {cases[index].traits.get("site"): number for number, fold in enumerate(folds) for index in fold.test}
    tests = [list(fold.test) for fold in folds]
    for _, patient, index in sorted((group_of(case), case.patient, index) for index, case in enumerate(cases)):
        if group_of(cases[index]):
            turn = len(fold_of) % len(folds)
            number = fold_of.setdefault(patient, sites.get(cases[index].traits.get("site"), turn) if by_site else turn)
            tests[number].append(index)
    return [replace(fold, test=sorted(test)) for fold, test in zip(folds, tests, strict=True)]
