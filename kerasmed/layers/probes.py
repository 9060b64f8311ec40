"""Measuring a PET scan's regions inside a model."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
from keras import layers, ops

from kerasmed.imaging import uptake


def probing(names: Sequence[str], name: str) -> Callable[[keras.KerasTensor], uptake.Means]:
    """What `uptake.measure` does for these probes, in frozen stock layers. Its calls share one copy of the weights."""
    kernel = np.stack([uptake.probes()[each].ravel() for each in names], axis=1)
    # A grade rests on small differences between long sums, which in single precision vary with the batch.
    sums = layers.Dense(
        len(names), use_bias=False, kernel_initializer="zeros", trainable=False, dtype="float64", name=name
    )
    sums.build((None, len(kernel)))
    sums.set_weights([kernel])

    def measure(volumes: keras.KerasTensor) -> uptake.Means:
        cells = layers.AveragePooling3D(uptake.CELL)(ops.expand_dims(volumes, -1))
        means = ops.cast(sums(layers.Flatten()(cells)), "float32")
        return dict(zip(names, ops.unstack(means, axis=1), strict=True))

    return measure
