"""The batches that every network learns from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from kerasmed.pipelines.blotches import blotches
from kerasmed.pipelines.feed import Batch, shuffled_rows
from kerasmed.tasks.anomaly.space import CEILING, Space
from kerasmed.training.store import Arrays

_LEAST_BRAIN = 0.03  # of a slice
_BLOTCHES = (48, 20, 8)  # mm


class Slices:
    """The axial slices that hold healthy brain. A lesion is painted over from the template, and has no weight."""

    def __init__(self, cases: Sequence[Arrays], batch: int) -> None:
        self.cases, self.batch = cases, batch
        self.places = [
            (number, index)
            for number, case in enumerate(cases)
            for index in np.flatnonzero(case["healthy"].mean(axis=(1, 2)) > _LEAST_BRAIN).tolist()
        ]

    def __call__(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        for rows in shuffled_rows(len(self.places), self.batch, rng):
            images, tissues, weights = map(np.stack, zip(*(self._slice(*self.places[r]) for r in rows), strict=True))
            yield {"image": images, "tissues": tissues, "weight": weights}

    def _slice(self, number: int, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        case = self.cases[number]
        healthy, tissues = case["healthy"][index, ..., None], case["tissues"][index].astype(np.float32)
        image = np.where(healthy, case["image"][index], tissues @ case["levels"].astype(np.float32))
        return image, tissues, healthy.astype(np.float32)


@dataclass(frozen=True)
class Augment:
    """Adds "brain", the "noisy" image that networks are shown, and normal "draws" for those that sample."""

    space: Space
    noise: float
    flips: bool
    draws: int = 1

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
            "image": tf.clip_by_value(image / CEILING, 0, 1),
            "noisy": tf.clip_by_value(noisy / CEILING, 0, 1),
            "brain": brain,
            "draws": tf.random.stateless_normal((count, self.draws), draw_seed),
        }


def healthy_mean(values: tf.Tensor, batch: Batch) -> tf.Tensor:
    return tf.reduce_sum(tf.reduce_mean(values, axis=3, keepdims=True) * batch["weight"]) / tf.reduce_sum(
        batch["weight"]
    )


def patched(drawn: tf.Tensor, batch: Batch) -> tf.Tensor:
    """A drawn slice with the real one's background and hidden lesions, so that a critic judges healthy brain alone."""
    return batch["weight"] * drawn + (1 - batch["weight"]) * batch["image"]
