"""Noticing that pictures with no more than a number for a name are the slices or frames of a few people."""

import re
from collections.abc import Sequence

import numpy as np
from PIL import Image

from kerasmed.data.paths import stem_of
from kerasmed.data.patients import TABLE_OR_FLAG
from kerasmed.data.pictures import is_picture
from kerasmed.training.cache import Prepared

_COUNTED = re.compile(r"(?i)(?:im|img|image|scan|pic|file)?[_\- ]?(\d+)")
_FEWEST, _MOST = 16, 400
_FAR = 5  # places apart
# Real slices of a few people give 0.3 to 0.55, and pictures of as many people 0.8 to 1.1.
_ALIKE = 0.67


def unnamed_sequence(cases: Sequence[Prepared]) -> list[str]:
    """A problem if pictures of supposedly different people resemble their neighbours more than those farther on."""
    counted = []
    for case in cases:
        path = case.case.source.path
        if is_picture(path) and case.case.patient == case.case.id and (found := _COUNTED.fullmatch(stem_of(path))):
            counted.append(((path.parent, int(found[1])), case))
    ordered = [case for _, case in sorted(counted, key=lambda pair: pair[0])][:_MOST]
    if len(ordered) < _FEWEST:
        return []
    looks = np.array([_look(case) for case in ordered])
    near, far = (np.linalg.norm(looks[lag:] - looks[:-lag], axis=1) for lag in (1, _FAR))
    if np.median(near) >= _ALIKE * np.median(far):
        return []
    first, second = (case.case.source.path for case in ordered[near.argmin() :][:2])
    return [f"Neighbouring pictures, such as {first} and {second}, look like slices of one person. {TABLE_OR_FLAG}"]


def _look(case: Prepared) -> np.ndarray:
    """A small, standardised copy."""
    grey = Image.fromarray(np.ascontiguousarray(case["image"].mean(axis=(2, 3)), np.float32))
    small = np.asarray(grey.resize((32, 32), Image.Resampling.BOX)).ravel()
    return (small - small.mean()) / (small.std() or 1)
