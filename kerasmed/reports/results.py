"""What a task's evaluation hands to the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from kerasmed.evaluation.intervals import Estimate

Metrics = Mapping[str, Estimate]
Writer = Callable[[Path], object]  # writes one file to the path that it is given


@dataclass(frozen=True)
class Picture:
    uri: str  # the image itself, as a data URI; see `figures.drawn` and `pictures.photo`
    caption: str = ""
    pixels: np.ndarray | None = field(default=None, repr=False, compare=False)  # a photo's, before compression


@dataclass(frozen=True)
class Section:
    """Part of a page. It refers to cases by number, never by identifier, and shows no face."""

    title: str
    text: str = ""
    table: pd.DataFrame | None = None  # a cell may be an `Estimate`
    pictures: Sequence[Picture] = ()
    shown: int | None = None  # the pictures past this many are folded away


@dataclass(frozen=True, kw_only=True)
class Wording:
    """A task's own words for its report. Cite a work as `references.py` lists it."""

    aim: str = ""  # completes "A model that"
    case: str = "scan"
    label: str = "Label"
    classes: Sequence[str] = ()  # the label's, in order
    names: Mapping[str, str] = field(default_factory=dict)  # of metrics and baselines, beyond those of `names.py`
    key_metrics: Sequence[str] = ()  # for the first table, after the headline
    finding: str = ""  # a sentence for the summary, after the headline's
    simulated: str = ""  # what is simulated even where the cohort is real, as in "simulated lesions"
    source: str = ""  # the published method
    training: str = ""  # for the methods: preparation, model, training and baselines
    scoring: str = ""  # for the methods: the metrics


@dataclass(frozen=True)
class Results:
    metrics: Metrics
    baselines: Mapping[str, Metrics]
    predictions: pd.DataFrame  # one row for each outcome, in order; the case, id, patient and fold are added
    sections: Sequence[Section] = ()
    warnings: Sequence[str] = field(default_factory=list)  # shown under the summary
    learnt: bool = True  # if not, the model stays in the run folder
    wording: Wording = field(default_factory=Wording)
    score_group: Callable[[np.ndarray], Metrics] | None = None  # the main metrics of the cases at these positions
    measurements: Mapping[str, np.ndarray] = field(default_factory=dict)  # of each case, to describe the cohort
    compared: Sequence[int] = ()  # outcomes that are only set beside the scored ones; `score_group` counts without them
    masks: Mapping[str, Writer] = field(default_factory=dict)  # the held-out ones, by their path in the run folder
