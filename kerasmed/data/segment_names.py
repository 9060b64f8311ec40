"""From the segments of DICOM segmentations to label values.

Each file counts its own segments from 1, so their names say which class they are, and not their numbers.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from kerasmed.data.decathlon import FILE_NAME
from kerasmed.data.formats.dicom_seg import Segment
from kerasmed.errors import InputError

T = TypeVar("T", str, int)
Numbering = Mapping[str, Sequence[int]]  # each name's value, or a region's several

DECLARE = f'under "labels" in a {FILE_NAME}'


def spelling(name: str) -> str:
    """A name without what people vary as they type. Signs stay, since "ER+" is not "ER-"."""
    text = unicodedata.normalize("NFKC", name).casefold().replace("_", " ")
    return " ".join(re.sub(r"(?<=\w)-(?=\w)", " ", text).split())


def stated_value(name: str) -> int | None:
    """The number in a name that says nothing else: 3D Slicer's "Segment_2", or our own "label 4"."""
    found = re.fullmatch(r"(?:segment|label) ?([1-9]\d{0,5})", spelling(name))
    return int(found[1]) if found else None


def without_count(name: str) -> str:
    """The spelling of "Lesion" for "Lesion 2"."""
    return spelling(re.sub(r"[\W_]*\d+\W*$", "", name))


def number_by_name(masks: Iterable[Sequence[Segment]]) -> dict[str, list[int]]:
    """A value for each name in a cohort: its number, if all files agree on that."""
    every = [segment for segments in masks for segment in segments]
    taken = {stated_value(segment.name) for segment in every}
    groups = defaultdict(list)
    for segment in every:
        if stated_value(segment.name) is None:
            groups[spelling(segment.name)].append(segment)

    usual = {
        _commonest(segment.name for segment in group): _commonest(segment.number for segment in group)
        for group in groups.values()
    }
    numbering = {}
    for name in sorted(usual, key=lambda name: (usual[name], name)):
        value = max(usual[name], 1)
        while value in taken:
            value += 1
        taken.add(value)
        numbering[name] = [value]
    return numbering


def known_name(name: str, numbering: Numbering) -> str | None:
    """As the numbering spells it. "Lesion 2" is one of the class "lesion", if it is no class itself."""
    names = {spelling(known): known for known in numbering}
    return names.get(spelling(name)) or names.get(without_count(name))


def value_of(combination: frozenset[Segment], numbering: Numbering, path: Path) -> int:
    """The label of voxels that lie in just these segments. Segments may overlap where they are nested regions."""
    if not combination:
        return 0
    shared = set.intersection(*(_values(segment, numbering, path) for segment in combination))
    # Of a liver [1, 2] that holds a tumour [2], the voxels outside the tumour are 1: the value in the fewest regions.
    regions = {frozenset(values) for name, values in numbering.items() if not stated_value(name)}
    counts = {value: sum(value in region for region in regions) for value in shared}
    fitting = [value for value in shared if counts[value] == min(counts.values())]
    if len(fitting) == 1:
        return fitting[0]

    names = " and ".join(sorted(f'"{segment.name}"' for segment in combination))
    if len(combination) == 1:
        raise InputError(f"{path}: {names} is a region of the labels {sorted(fitting)}, which no segment tells apart.")
    raise InputError(
        f"{path}: its segments {names} overlap, but a voxel has one class. Subtract one from the other or, if one holds"
        f' the other, declare a region {DECLARE}, as in "liver": [1, 2], "tumour": 2.'
    )


def require_distinct(segments: Iterable[Segment], numbering: Numbering, path: Path) -> None:
    """Raise InputError where two segments of a mask would become one class without a name that says so."""
    first_of: dict[frozenset[int], Segment] = {}
    for segment in sorted(segments, key=lambda segment: segment.number):
        first = first_of.setdefault(frozenset(_values(segment, numbering, path)), segment)
        is_alike = known_name(first.name, numbering) == known_name(segment.name, numbering)
        if first is not segment and not (is_alike and segment.is_labelled and first.code == segment.code):
            raise InputError(
                f'{path}: its segments {first.number} ("{first.name}") and {segment.number} ("{segment.name}") would'
                " become one class, but may be different structures. Give each structure a name of its own."
            )


def _values(segment: Segment, numbering: Numbering, path: Path) -> set[int]:
    if name := known_name(segment.name, numbering):
        return set(numbering[name])
    if value := stated_value(segment.name):
        return {value}
    raise InputError(
        f'{path}: its segment "{segment.name}" is none of the classes ({", ".join(numbering)}). Rename it, or give its'
        f" value {DECLARE}."
    )


def _commonest(values: Iterable[T]) -> T:
    return Counter(sorted(values)).most_common(1)[0][0]
