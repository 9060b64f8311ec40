"""The classes of a cohort: from the values in its masks to a network's 0, 1, 2, … and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kerasmed.data.pictures import COLOUR
from kerasmed.errors import InputError
from kerasmed.tasks.segmentation.preparation import MOST_CLASSES
from kerasmed.training.store import Arrays


@dataclass(frozen=True)
class Classes:
    values: Sequence[int]  # ascending, from the background's 0
    names: Sequence[str]

    @classmethod
    def of(cls, cases: Sequence[Arrays], names: Mapping[int, str]) -> "Classes":
        found = {tuple(case["labels"].tolist()) for case in cases} - {()}
        values = [255] if found == {(1,), (255,)} else sorted({value for labels in found for value in labels})
        if not values:
            raise InputError("Every mask is empty, so there is nothing to learn.")
        if len(values) > MOST_CLASSES:
            raise InputError(f"The masks hold {len(values)} different values; at most {MOST_CLASSES} can be classes.")
        titles = [names.get(v, f"label {v}" if v < COLOUR else f"colour {v - COLOUR:06x}") for v in values]
        if len(set(titles)) < len(titles):
            titles = [f"{title} {value}" for title, value in zip(titles, values, strict=True)]
        return cls([0, *values], ["background", *titles])

    def __len__(self) -> int:
        return len(self.values)

    def indices(self, mask: np.ndarray) -> np.ndarray:
        """Where some masks are 0/1 and the others 0/255, the 1 sorts to the place of 255."""
        return np.searchsorted(self.values, mask).astype(np.uint8)
