"""Batches from NumPy into `tf.data`, augmented and prefetched while the last step runs."""

import ctypes
import platform
from collections.abc import Callable, Iterator, Mapping
from itertools import chain

import numpy as np
import tensorflow as tf

Batch = Mapping[str, tf.Tensor]
Augment = Callable[[Batch, tf.Tensor], Batch]  # the second argument seeds `tf.random.stateless_*`
Batches = Iterator[Mapping[str, np.ndarray]]

_MALLOC = {"M_TRIM_THRESHOLD": (-1, 2**28), "M_TOP_PAD": (-2, 2**26), "M_MMAP_THRESHOLD": (-3, 2**25)}


class Feed:
    """One dataset for every epoch of every fold, so that the augmentation is traced once."""

    def __init__(self, augment: Augment | None, *, multiple_of: int = 1) -> None:
        self._augment = augment or (lambda batch, seed: batch)
        self._multiple_of = multiple_of
        self._dataset: tf.data.Dataset | None = None

    def __call__(self, batches: Batches, rng: np.random.Generator) -> tf.data.Iterator:
        """Iterate over `batches`. Their arrays share a first axis, which alone may vary in length."""
        first = next(batches)
        self._source = ((self._filled(batch), rng.integers(2**31, size=2)) for batch in chain([first], batches))
        if self._dataset is None:
            spec = {name: tf.TensorSpec((None, *array.shape[1:]), array.dtype) for name, array in first.items()}
            dataset = tf.data.Dataset.from_generator(
                lambda: self._source, output_signature=(spec, tf.TensorSpec([2], tf.int64))
            )
            self._dataset = dataset.map(self._augment).prefetch(2)
        iterator = iter(self._dataset)
        _keep_freed_memory()  # afterwards, since a generator's dataset tells malloc the opposite
        return iterator

    def _filled(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Repeat a few cases, if need be, so that every replica gets as many."""
        size = len(next(iter(batch.values())))
        if not size % self._multiple_of:
            return dict(batch)
        rows = np.arange(size + -size % self._multiple_of) % size
        return {name: array[rows] for name, array in batch.items()}


def _keep_freed_memory() -> None:
    """Every step frees the buffers that the next one needs. Handing them back to Linux costs up to a fifth of it."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC.values():
            ctypes.CDLL(None).mallopt(option, size)


def shuffled_rows(count: int, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless batches of `size` positions below `count`, each position once before any comes again."""
    waiting = np.empty(0, int)
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(count)])
        yield waiting[:size]
        waiting = waiting[size:]
