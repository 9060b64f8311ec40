"""What a task supplies to turn prepared cases into batches, for its trainer and for `kerasmed.pipelines` alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasmed.training.cache import Prepared
from kerasmed.training.feed import Augment, Batch, Batches

Example = Mapping[str, Any]  # one row of a batch


class Pipeline(ABC):
    """One fold's batches. Whatever it scales or balances by comes from the training cases alone."""

    batch_size: int
    steps: int  # in an epoch
    augment: Augment  # runs in `tf.data`, and leaves a training batch as the network takes it

    @abstractmethod
    def batches(self, rng: np.random.Generator) -> Batches:
        """Endless training batches, with no randomness but the generator's."""

    @abstractmethod
    def count(self, case: Prepared) -> int:
        """How many examples a held-out case has."""

    @abstractmethod
    def examples(self, case: Prepared) -> Iterator[Example]:
        """A held-out case's examples, in order."""

    def standardise(self, batch: Batch) -> Batch:
        """For a batch of held-out examples, all of `augment` that is not random."""
        return batch


def stacked(examples: Sequence[Example]) -> dict[str, np.ndarray]:
    return {name: np.stack([example[name] for example in examples]) for name in examples[0]}


def call_keras(function: Callable[..., Any], *tensors: tf.Tensor, shape: Sequence[int | None]) -> tf.Tensor:
    """Call Keras code inside `tf.data`, which on another back end must go through NumPy. It gives `shape`."""
    if keras.config.backend() == "tensorflow":
        return function(*tensors)

    def on_arrays(*arrays: np.ndarray) -> np.ndarray:
        return keras.ops.convert_to_numpy(function(*map(keras.ops.convert_to_tensor, arrays)))

    return tf.ensure_shape(tf.numpy_function(on_arrays, tensors, tf.float32), shape)
