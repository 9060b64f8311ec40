"""Batches of windows with their masks, as the plan of the training cases has them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from kerasmed.augmentation.spatial import Warp
from kerasmed.tasks.segmentation.classes import Classes
from kerasmed.tasks.segmentation.graph import scaled
from kerasmed.tasks.segmentation.plan import make_plan
from kerasmed.tasks.segmentation.recipe import make_recipe
from kerasmed.tasks.segmentation.sampling import Sampler
from kerasmed.tasks.segmentation.segmenter import corners
from kerasmed.tasks.segmentation.settings import SegmentationSettings
from kerasmed.tasks.segmentation.slices import Slices, cut
from kerasmed.training.cache import Prepared
from kerasmed.training.feed import Batch, Batches
from kerasmed.training.pipeline import Example, Pipeline, call_keras


@dataclass(frozen=True)
class Augmentation:
    """From windows in the scan's own units to the network's "image", and each class's share of a pixel as "truth"."""

    input_shape: tuple[int, ...]  # rows, columns, slices, channels
    classes: int
    fixed: tuple[bool, ...]  # whether each channel has limits; their values come with the batch
    margin: tuple[int, ...] = (0, 0)  # around each window that comes in, so that turning it loses no corner
    warp: Warp = Warp()  # noqa: RUF009 (it is frozen)
    jitter: float = 0.0

    @property
    def network_shape(self) -> tuple[int, int, int]:
        rows, columns, slices, channels = self.input_shape
        return rows, columns, slices * channels

    def __call__(self, batch: Batch, seed: tf.Tensor) -> Batch:
        warp_seed, jitter_seed = tf.unstack(tf.random.split(seed))
        rows, columns, depth = self.network_shape

        # Shares of classes are interpolated like the image, which keeps edges finer than a pixel.
        planes = tf.reshape(batch["image"], (-1, *batch["image"].shape[1:3], depth))
        both = tf.concat([planes, tf.one_hot(batch["mask"], self.classes)], axis=3)
        planes, truth = tf.split(self.warp(both, (rows, columns), warp_seed), [depth, self.classes], axis=3)
        image = self.scale(tf.reshape(planes, (-1, *self.input_shape)), batch["limits"])

        draws = tf.random.stateless_uniform((3, tf.shape(image)[0], 1, 1, 1), jitter_seed, -1, 1)
        gain, offset, bend = tf.unstack(self.jitter * draws, 3)
        return {"image": image * (1 + gain) + offset + bend * tf.abs(image), "truth": truth}

    def scale(self, windows: tf.Tensor, limits: tf.Tensor) -> tf.Tensor:
        """As the exported model does."""

        def scale(windows: tf.Tensor, limits: tf.Tensor) -> tf.Tensor:
            return scaled(windows, [limits[0, index] if fixed else None for index, fixed in enumerate(self.fixed)])

        return call_keras(scale, windows, limits, shape=(None, *self.network_shape))


class SegmentationPipeline(Pipeline):
    augment: Augmentation

    def __init__(
        self, train: Sequence[Prepared], classes: Classes, settings: SegmentationSettings, batch_size: int | None = None
    ) -> None:
        self.classes = classes
        self.plan = plan = make_plan(train, classes, settings)
        self.sampler = Sampler(train, plan, classes)
        self.recipe = make_recipe(settings, plan, len(self.sampler.slices), batch_size)
        self._limits = np.array([pair or (0, 0) for pair in plan.limits], np.float32)

        self.batch_size = self.recipe.batch
        self.steps = self.recipe.steps
        self.augment = Augmentation(
            input_shape=plan.input_shape,
            classes=len(classes),
            fixed=tuple(pair is not None for pair in plan.limits),
            margin=tuple(side // 4 if plan.spacing else 0 for side in plan.window),
            warp=self.recipe.warp,
            jitter=self.recipe.jitter,
        )

    def batches(self, rng: np.random.Generator) -> Batches:
        limits = np.stack([self._limits] * self.batch_size)
        return (batch | {"limits": limits} for batch in self.sampler.batches(self.batch_size, rng, self.augment.margin))

    def count(self, case: Prepared) -> int:
        slices = Slices(case["image"], case["spacing"], self.plan)
        return len(slices) * len(corners(slices))

    def examples(self, case: Prepared) -> Iterator[Example]:
        """Every window that prediction would look at, slice by slice."""
        slices = Slices(case["image"], case["spacing"], self.plan)
        for index in range(len(slices)):
            image = slices.image(index)
            mask = self.classes.indices(slices.mask(case["mask"], index))
            for corner in corners(slices):
                window = (corner, self.plan.window)
                yield {"image": cut(image, *window), "mask": cut(mask, *window), "limits": self._limits}

    def standardise(self, batch: Batch) -> Batch:
        image = self.augment.scale(batch["image"], batch["limits"])
        return {"image": image, "truth": tf.one_hot(batch["mask"], len(self.classes))}
