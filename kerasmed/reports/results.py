"""What a task's evaluation hands to the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from kerasmed.evaluation.intervals import Estimate


@dataclass(frozen=True)
class Picture:
    uri: str  # the image itself, as a data URI; see `figures.drawn` and `pictures.photo`
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """Part of a page. It refers to cases by number, never by identifier, and shows no face."""

    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    pictures: Sequence[Picture] = ()


@dataclass(frozen=True)
class Results:
    metrics: Mapping[str, Estimate]
    baselines: Mapping[str, Mapping[str, Estimate]]
    predictions: pd.DataFrame  # one row for each outcome, in order; the case, id, patient and fold are added
    sections: Sequence[Section] = ()
    warnings: Sequence[str] = field(default_factory=list)  # shown first
    learnt: bool = True  # if not, the model stays in the run folder
