"""The memory and time of one training step of each published FCT at 384 × 384, with a batch of 2."""

from functools import partial

import numpy as np

from benchmarks.harness import measure

SIDE, BATCH, CLASSES = 384, 2, 4


def training_step(preset):
    import tensorflow as tf

    from kerasmed.models.fct import PRESETS
    from kerasmed.tasks.segmentation.networks import Blueprint, Network
    from kerasmed.tasks.segmentation.pipeline import Augmentation

    shape, rng = (SIDE, SIDE, 1, 1), np.random.default_rng(0)
    augment = Augmentation(shape, CLASSES, fixed=(False,))
    learner = Network(Blueprint(PRESETS[preset], 5, augment, mixed_precision=False), seed=0).learner
    batch = {
        "image": rng.normal(size=(BATCH, *shape)).astype(np.float32),
        "mask": rng.integers(CLASSES, size=(BATCH, SIDE, SIDE), dtype=np.uint8),
        "limits": np.zeros((BATCH, 1, 2), np.float32),
    }

    def step():
        loss = learner.train_on_next(learner.feed(iter([batch]), rng), tf.constant(1e-3))["loss"]
        return f"{learner.network.count_params() / 1e6:.2f} million parameters, loss {float(loss):.3f}"

    return step


def main():
    for preset in ("large", "small"):
        timing = measure(partial(training_step, preset), repeats=0)
        print(
            f"{preset}: peak {timing.gigabytes:.1f} GB, {timing.seconds:.0f} s with tracing, {timing.output}",
            flush=True,
        )


if __name__ == "__main__":
    main()
