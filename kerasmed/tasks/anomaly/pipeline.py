"""The batches that every network learns from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from kerasmed.augmentation.blotches import blotches
from kerasmed.tasks.anomaly.recipe import Recipe
from kerasmed.tasks.anomaly.space import CEILING, Space
from kerasmed.training.feed import Batch, Batches, shuffled_rows
from kerasmed.training.pipeline import Example, Pipeline, stacked
from kerasmed.training.store import Arrays

_LEAST_BRAIN = 0.03  # of a slice
_BLOTCHES = (48, 20, 8)  # mm


@dataclass(frozen=True)
class Augmentation:
    """Adds "brain", the "noisy" image that networks are shown, and normal "draws" for those that sample."""

    space: Space
    noise: float
    flips: bool
    draws: int = 1

    @classmethod
    def of(cls, space: Space, recipe: Recipe) -> "Augmentation":
        return cls(space, recipe.noise, flips=not recipe.is_paper)

    def __call__(self, batch: Batch, seed: tf.Tensor) -> Batch:
        flip_seed, noise_seed, draw_seed = tf.unstack(tf.random.split(seed, 3))
        count = tf.shape(batch["image"])[0]
        if self.flips:
            flipped = tf.random.stateless_uniform((count, 1, 1, 1), flip_seed) < 0.5
            batch = {name: tf.where(flipped, values[:, ::-1], values) for name, values in batch.items()}
        image = noisy = batch["image"]
        brain = tf.sign(tf.reduce_max(image, axis=3, keepdims=True))
        if self.noise:
            noisy += self.noise * brain * blotches(image, [size / self.space.spacing for size in _BLOTCHES], noise_seed)
        return {
            **batch,
            "image": _from_0_to_1(image),
            "noisy": _from_0_to_1(noisy),
            "brain": brain,
            "draws": tf.random.stateless_normal((count, self.draws), draw_seed),
        }


class AnomalyPipeline(Pipeline):
    """Gives the "image" and "tissues" of axial slices that hold healthy brain, which alone has any "weight".

    In training, a lesion is painted over from the template.
    """

    def __init__(
        self, train: Sequence[Arrays], recipe: Recipe, augment: Augmentation, steps: int | None = None
    ) -> None:
        self.places = [(case, index) for case in train for index in _brain_slices(case)]
        self.batch_size = recipe.batch
        self.steps = steps or recipe.steps(len(self.places))
        self.augment = augment

    def batches(self, rng: np.random.Generator) -> Batches:
        for rows in shuffled_rows(len(self.places), self.batch_size, rng):
            yield stacked([_painted_over(*self.places[row]) for row in rows])

    def count(self, case: Arrays) -> int:
        return len(_brain_slices(case))

    def examples(self, case: Arrays) -> Iterator[Example]:
        return (_slice(case, index) for index in _brain_slices(case))

    def standardise(self, batch: Batch) -> Batch:
        image = _from_0_to_1(batch["image"])
        return {**batch, "image": image, "noisy": image}


def healthy_mean(values: tf.Tensor, batch: Batch) -> tf.Tensor:
    by_pixel = tf.reduce_mean(values, axis=3, keepdims=True)
    return tf.reduce_sum(by_pixel * batch["weight"]) / tf.reduce_sum(batch["weight"])


def patched(drawn: tf.Tensor, batch: Batch) -> tf.Tensor:
    """A drawn slice with the real one's background and hidden lesions, so that a critic judges healthy brain alone."""
    return batch["weight"] * drawn + (1 - batch["weight"]) * batch["image"]


def _brain_slices(case: Arrays) -> list[int]:
    return np.flatnonzero(case["healthy"].mean(axis=(1, 2)) > _LEAST_BRAIN).tolist()


def _slice(case: Arrays, index: int) -> Example:
    return {
        "image": case["image"][index].astype(np.float32),
        "tissues": case["tissues"][index].astype(np.float32),
        "weight": case["healthy"][index, ..., None].astype(np.float32),
    }


def _painted_over(case: Arrays, index: int) -> Example:
    example = _slice(case, index)
    painted = example["tissues"] @ case["levels"].astype(np.float32)
    return {**example, "image": np.where(example["weight"] > 0, example["image"], painted)}


def _from_0_to_1(image: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(image / CEILING, 0, 1)
