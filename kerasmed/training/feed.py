"""Batches from NumPy into `tf.data`, augmented and prefetched while the last step runs."""

import itertools
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

Batch = Mapping[str, tf.Tensor]
Augment = Callable[[Batch, tf.Tensor], Batch]  # the second argument seeds `tf.random.stateless_*`
Batches = Iterator[Mapping[str, np.ndarray]]
SeededBatches = Iterator[tuple[Mapping[str, np.ndarray], np.ndarray]]

PREFETCH = 2

as_written = tf.autograph.experimental.do_not_convert  # our functions have no control flow for AutoGraph to convert


class Feed:
    """One dataset for every epoch of every fold, so that the augmentation is traced once."""

    def __init__(self, augment: Augment | None, *, multiple_of: int = 1) -> None:
        self._augment = augment or (lambda batch, seed: batch)
        self._multiple_of = multiple_of
        self._dataset: tf.data.Dataset | None = None

    def __call__(self, batches: Batches, rng: np.random.Generator) -> tf.data.Iterator:
        """Iterate over `batches`. Their arrays share a first axis, which alone may vary in length."""
        seeded = with_seeds(map(self._filled, batches), rng)
        first = next(seeded)
        self._source = itertools.chain([first], seeded)
        if self._dataset is None:
            dataset = dataset_of(lambda number: self._source, like=first)
            self._dataset = dataset.map(as_written(self._augment)).prefetch(PREFETCH)
        return iter(self._dataset)

    def _filled(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Repeat a few cases, if need be, so that every replica gets as many."""
        size = len(next(iter(batch.values())))
        if not size % self._multiple_of:
            return dict(batch)
        missing = self._multiple_of - size % self._multiple_of
        rows = np.arange(size + missing) % size
        return {name: array[rows] for name, array in batch.items()}


def epoch_generators(seed: int, fold: int, network: str, epoch: int) -> list[np.random.Generator]:
    """One to draw an epoch's batches, and one to seed their augmentation. No epoch depends on an earlier one."""
    return np.random.default_rng([seed, fold, zlib.crc32(network.encode()), epoch]).spawn(2)


def with_seeds(batches: Batches, rng: np.random.Generator) -> SeededBatches:
    return ((batch, rng.integers(2**31, size=2)) for batch in batches)


def dataset_of(start: Callable[[int], Iterator[Any]], *, like: Any) -> tf.data.Dataset:
    """What `start(0)` yields in the first pass over the dataset, `start(1)` in the second, and so on.

    Items are nested as `like` is, and their arrays may differ from its own in their first axis alone.
    `Dataset.from_generator` would do, but it retunes `malloc` for the whole process, and so slows every step.
    """
    blanks = [np.zeros_like(array[:0]) for array in tf.nest.flatten(like)]
    structure = tf.nest.map_structure(lambda array: None, like)
    numbers = itertools.count()
    passes: dict[int, Iterator[Any]] = {}

    def begin() -> np.int64:
        number = next(numbers)
        passes[number] = start(number)
        return np.int64(number)

    def fetch(number: np.int64) -> list[Any]:
        """Whether there was another item, and then its arrays."""
        item = next(passes[int(number)], None)
        if item is None:
            del passes[int(number)]
            return [False, *blanks]
        return [True, *tf.nest.flatten(item)]

    @as_written
    def next_item(number: tf.Tensor) -> tuple[tf.Tensor, Any]:
        exists, *arrays = tf.numpy_function(fetch, [number], [tf.bool, *(blank.dtype for blank in blanks)])
        for array, blank in zip(arrays, blanks, strict=True):
            array.set_shape((None, *blank.shape[1:]))
        return tf.reshape(exists, ()), tf.nest.pack_sequence_as(structure, arrays)

    @as_written
    def one_pass(_: tf.Tensor) -> tf.data.Dataset:
        number = tf.reshape(tf.numpy_function(begin, [], tf.int64), ())
        items = tf.data.Dataset.from_tensors(number).repeat().map(next_item)
        return items.take_while(as_written(lambda exists, item: exists)).map(as_written(lambda exists, item: item))

    # There is nothing to tune, and closing an iterator waits for the tuner's nap, which grows as long as the pass.
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.range(1).flat_map(one_pass).with_options(options)


def shuffled_rows(count: int, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless batches of `size` positions below `count`, each position once before any comes again."""
    waiting = np.empty(0, int)
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(count)])
        yield waiting[:size]
        waiting = waiting[size:]
