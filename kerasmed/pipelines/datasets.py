"""A task's pipeline as the datasets that `fit`, `evaluate` and `predict` take."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from kerasmed.pipelines.cohorts import SplitCohort
from kerasmed.training.cache import Prepared
from kerasmed.training.feed import PREFETCH, Batch, SeededBatches, as_written, dataset_of, epoch_generators, with_seeds
from kerasmed.training.pipeline import Pipeline, stacked

ForKeras = Callable[[Batch], tuple[Any, ...]]  # gives inputs, targets and any weights


@dataclass(frozen=True)
class Datasets:
    """What each `load_` function returns: batched datasets of (inputs, targets), which share no patient.

    Args:
        train: one epoch of shuffled and augmented batches. Each pass over it draws others, as the seed decides.
        validation: every example of the validation patients, once and in order, or None if there are none.
        test: the same for the test patients.
        cases: a data frame of each scan's `id`, `patient`, `label`, `split` and number of `examples`, in the
            order in which `validation` and `test` give them.
        classes: the names of the classes, in the order of the targets' last axis.
        bins: for age, the centres of the bins that `kerasmed.losses.AgeBinLoss` takes.

    Shapes:
        `input_shape` is that of one example, as the builders take it.

    Example:
        >>> data = load_segmentation(patients=10, size=32)
        >>> tested = data.cases[data.cases["split"] == "test"]
        >>> patient_of_each_example = tested["patient"].repeat(tested["examples"])
        >>> len(patient_of_each_example) == sum(len(images) for images, masks in data.test)
        True
    """

    train: tf.data.Dataset = field(repr=False)
    validation: tf.data.Dataset | None = field(repr=False)
    test: tf.data.Dataset | None = field(repr=False)
    cases: pd.DataFrame = field(repr=False)
    classes: Sequence[str] = ()
    bins: np.ndarray | None = None

    @property
    def input_shape(self) -> Any:
        return tf.nest.map_structure(lambda spec: tuple(spec.shape[1:]), self.train.element_spec[0])


def datasets_of(
    cohort: SplitCohort,
    pipeline: Pipeline,
    for_keras: ForKeras,
    *,
    classes: Sequence[str] = (),
    bins: np.ndarray | None = None,
) -> Datasets:
    parts = {"train": cohort.train, "validation": cohort.validation, "test": cohort.test}
    rows = [
        (each.case.id, each.case.patient, each.case.label, name, pipeline.count(each))
        for name, part in parts.items()
        for each in part
    ]
    settings = cohort.task.settings
    return Datasets(
        train=_training(pipeline, for_keras, settings.seed, settings.fold or 1),
        validation=_held_out(pipeline, for_keras, cohort.validation),
        test=_held_out(pipeline, for_keras, cohort.test),
        cases=pd.DataFrame(rows, columns=["id", "patient", "label", "split", "examples"]),
        classes=tuple(classes),
        bins=bins,
    )


def _training(pipeline: Pipeline, for_keras: ForKeras, seed: int, fold: int) -> tf.data.Dataset:
    def epoch(number: int) -> SeededBatches:
        draws, seeds = epoch_generators(seed, fold, "network", number)
        return with_seeds(islice(pipeline.batches(draws), pipeline.steps), seeds)

    @as_written
    def finish(batch: Batch, seed: tf.Tensor) -> tuple[Any, ...]:
        return for_keras(pipeline.augment(batch, seed))

    return _ready(dataset_of(epoch, like=next(epoch(0))).map(finish), pipeline.steps)


def _held_out(pipeline: Pipeline, for_keras: ForKeras, cases: Sequence[Prepared]) -> tf.data.Dataset | None:
    steps = math.ceil(sum(map(pipeline.count, cases)) / pipeline.batch_size)
    if not steps:
        return None

    def in_order(number: int) -> Iterator[dict[str, np.ndarray]]:
        examples = chain.from_iterable(map(pipeline.examples, cases))
        while some := list(islice(examples, pipeline.batch_size)):
            yield stacked(some)

    @as_written
    def finish(batch: Batch) -> tuple[Any, ...]:
        return for_keras(pipeline.standardise(batch))

    return _ready(dataset_of(in_order, like=next(in_order(0))).map(finish), steps)


def _ready(dataset: tf.data.Dataset, steps: int) -> tf.data.Dataset:
    """With a length, Keras shows progress and knows where an epoch ends."""
    return dataset.apply(tf.data.experimental.assert_cardinality(steps)).prefetch(PREFETCH)
