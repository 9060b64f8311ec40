"""Whether a cohort's masks all mean the same by their values, and mean what dataset.json declares."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from kerasmed.data.decathlon import FILE_NAME, Description
from kerasmed.data.names import bare
from kerasmed.data.pictures import is_picture
from kerasmed.data.segment_names import DECLARE, spelling, stated_value, without_count
from kerasmed.data.segmentations import segments_in
from kerasmed.tasks.segmentation.classes import is_black_and_white, legend_in
from kerasmed.training.cache import Prepared

_SMALL_LABEL = 32  # masks either count their classes from 1, or spread them over greys or colours
_FEW_PIXELS = 10


def disagreements(cases: Sequence[Prepared], description: Description) -> list[str]:
    """Each way in which a class would be lost, merged or invented."""
    problems = [*_rival_legends(cases), *_mixed_depths(cases)]
    if description.values:
        return [*problems, *_undeclared(cases, description.values)]
    problems += [*_counted_segments(cases), *_possible_synonyms(cases), *_nameless_beside_segments(cases)]
    return [*problems, *_stray_shades(cases), *_mixed_numberings(cases), *_backgrounds(cases)]


def remarks(cases: Sequence[Prepared], description: Description) -> list[str]:
    found = {value for case in cases for value in case["labels"].tolist()}
    if found and is_black_and_white(cases, description.values):
        values = " and ".join(map(str, sorted(found)))
        return [f"The masks are black and white, so their values {values} are one class."] if len(found) > 1 else []
    absent = [
        f"{value} ({description.names.get(value, 'in a region')})" for value in sorted(description.values - found)
    ]
    return [f"No mask holds these labels of {FILE_NAME}, so none is learnt: {', '.join(absent)}."] if absent else []


def renumbered(given: Mapping[int, str], known: Mapping[str, int]) -> str:
    """How a new cohort's names for its labels contradict a model's, or "" if they do not."""
    values = {bare(name): value for name, value in known.items()}
    for value, name in given.items():
        if values.get(bare(name), value) != value:
            return f'"{name}" is label {value} here, but {values[bare(name)]} in the model. Renumber the masks.'
    return ""


def _mask(case: Prepared) -> Path:
    return (case.case.mask or case.case.source).path


def _rival_legends(cases: Sequence[Prepared]) -> list[str]:
    """3D Slicer numbers segments in the order of their making, and PNG optimisers reorder palettes."""
    by_name: dict[str, dict[int, str]] = defaultdict(dict)
    by_value: dict[int, dict[str, str]] = defaultdict(dict)
    for case in cases:
        for value, name in legend_in(case).items():
            example = f'"{name}" is label {value} in {_mask(case)}'
            by_name[bare(name)].setdefault(value, example)
            by_value[value].setdefault(bare(name), example)
    rivals = [list(each.values()) for each in by_name.values() if len(each) > 1]
    rivals = rivals or [list(each.values()) for each in by_value.values() if len(each) > 1]
    are_pictures = bool(cases) and is_picture(_mask(cases[0]))
    fix = "Save all masks as RGB, or with one palette" if are_pictures else "Give each structure one name and one value"
    return [f"The masks disagree: {first}, but {second}. {fix}." for first, second, *_ in rivals]


def _segment_names(case: Prepared) -> dict[str, str]:
    """The names in a DICOM segmentation that are more than a number, by their spelling."""
    names = [segment.name for segment in segments_in(case.case.mask)]
    return {spelling(name): name for name in names if not stated_value(name)}


def _counted_segments(cases: Sequence[Prepared]) -> list[str]:
    """Two ribs are two classes, but two lesions are one."""
    first_of: dict[str, str] = {}
    for case in cases:
        for name in _segment_names(case).values():
            first = first_of.setdefault(without_count(name), name)
            if spelling(first) != spelling(name):
                return [
                    f'{_mask(case)}: the segments "{first}" and "{name}" may be one class or two. Name the classes'
                    f' {DECLARE}: "{without_count(name)}" for one, or both names for two.'
                ]
    return []


def _possible_synonyms(cases: Sequence[Prepared]) -> list[str]:
    """Only a mask that has both names shows that "tumour" and "mass" are two classes."""
    holders: dict[str, set[Path]] = defaultdict(set)
    examples = {}
    for case in cases:
        for key, name in _segment_names(case).items():
            holders[key].add(_mask(case))
            examples[key] = f'"{name}" (as in {_mask(case)})'
    for first, second in combinations(holders, 2):
        if holders[first].isdisjoint(holders[second]) and without_count(first) != without_count(second):
            return [
                f"No mask has both the segments {examples[first]} and {examples[second]}, so they may be one structure."
                f" Give it one name or, if they are two, name all classes {DECLARE}."
            ]
    return []


def _nameless_beside_segments(cases: Sequence[Prepared]) -> list[str]:
    """A DICOM segmentation's numbers need not be those of masks that have only numbers."""
    named = [case for case in cases if _segment_names(case)]
    nameless = [case for case in cases if len(case["labels"]) and not legend_in(case)]
    if not named or not nameless or is_black_and_white(cases, set()):
        return []
    return [
        f"{_mask(named[0])} names its segments, but {_mask(nameless[0])} has only numbers. Give each name's number"
        f" {DECLARE}."
    ]


def _undeclared(cases: Sequence[Prepared], declared: set[int]) -> list[str]:
    if is_black_and_white(cases, declared):
        return []
    return [
        f"{_mask(case)}: holds the label {min(others)}, which {FILE_NAME} does not declare. Correct one of them."
        for case in cases
        if (others := set(case["labels"].tolist()) - declared)
    ]


def _stray_shades(cases: Sequence[Prepared]) -> list[str]:
    """A speck has too few soft pixels to show it by itself, but no other mask has its shades as classes."""
    labelled = [case for case in cases if len(case["labels"])]
    others = [case for case in labelled if case["labels"].tolist() != [255]]
    if len(others) > len(labelled) / 2:
        return []
    specks = []
    for case in others:
        mask = case["mask"]
        shades, counts = np.unique(mask[(mask > 0) & (mask != 255)], return_counts=True)
        if len(shades) > 1 and np.median(counts) < _FEW_PIXELS:
            specks.append(
                f"{_mask(case)}: has soft edges, with a few pixels of {shades[0]} and {shades[1]}, while most masks are"
                " black and white. Threshold it."
            )
    return specks


def _mixed_numberings(cases: Sequence[Prepared]) -> list[str]:
    """Some masks of 1 and 2 and others of 128 and 255 would make four classes of two."""
    labelled = [case for case in cases if len(case["labels"])]
    small = [case for case in labelled if case["labels"].max() <= _SMALL_LABEL]
    large = [case for case in labelled if case["labels"].min() > _SMALL_LABEL]
    if not small or not large or len(small) + len(large) < len(labelled) or is_black_and_white(cases, set()):
        return []
    first, second = (f"{_mask(case)} holds {', '.join(map(str, case['labels'][:5]))}" for case in (small[0], large[0]))
    return [
        f"The masks number their classes in two ways: {first}, but {second}. Save them alike or, if all these are"
        f' classes, name them under "labels" in a {FILE_NAME}.'
    ]


def _backgrounds(cases: Sequence[Prepared]) -> list[str]:
    """A label that surrounds everything else is the background, whose Dice would flatter any model."""
    surrounded = [case for case in cases if case["surrounding"] > 0]
    if len(surrounded) <= len(cases) / 2:
        is_usual = np.mean([case["surrounding"] == 0 for case in cases]) >= 0.75 if cases else False
        surrounded = [case for case in surrounded if is_usual and not case["mask"].all()]  # inverted among the others
    return [
        f"{_mask(case)}: label {case['surrounding']} runs all round its edge, but the background must be 0. Invert or"
        f' renumber it or, if that is a structure, name it under "labels" in a {FILE_NAME}.'
        for case in surrounded
    ]


def _mixed_depths(cases: Sequence[Prepared]) -> list[str]:
    """Among colour pictures, everything above 255 would be white."""
    pictures = [case for case in cases if is_picture(case.case.source.path)]
    if not any(case["image"].shape[3] == 3 and len(case.case.sources) == 1 for case in pictures):
        return []
    return [
        f"{case.case.source.path}: is grey with more than 8 bits, but other pictures are in colour. Save them alike."
        for case in pictures
        if case["image"].shape[3] == 1 and case["image"].dtype != np.uint8
    ]
