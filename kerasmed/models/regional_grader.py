"""A small 3D network that grades a whole brain as a reader does: by how many regions are involved, and how much."""

import keras
import numpy as np
from keras import layers, ops

from kerasmed.layers.constants import frozen_einsum


def build_regional_grader(
    regions: np.ndarray, reference: np.ndarray, priors: np.ndarray, *, grades: int, width: int = 16
) -> keras.Model:
    """A volume in; "features", "logits" and the class-activation map "evidence", half the volume's size, out.

    Args:
        regions: each region's weights on the half-size grid, as (regions, x, y, z), each summing to 1.
        reference: the same for one region that takes up tracer in everyone.
        priors: the template's tissue maps on the half-size grid, as (x, y, z, maps).
    """
    volume = keras.Input((*(2 * length for length in reference.shape), 1), name="volume")
    x = layers.Conv3D(width, 4, strides=2, padding="same", name="local")(layers.Rescaling(2.0, -2.6)(volume))
    anatomy = frozen_einsum(ops.ones_like(volume[:, 0, 0, 0]), "ab,bcdef->acdef", priors[None], "priors")
    x = layers.Activation("elu")(x + layers.Dense(width, name="anatomy")(anatomy))
    baseline = frozen_einsum(x, "abcde,bcd->ae", reference, "reference")
    offset = layers.Reshape((1, 1, 1))(layers.Dense(1, name="baseline")(baseline))
    evidence = ops.squeeze(layers.Dense(1, name="evidence")(x), -1) + offset
    # Sorting makes the regions interchangeable, so that one positive region teaches the network about all.
    loads = ops.sort(frozen_einsum(evidence, "abcd,bcde->ae", np.moveaxis(regions, 0, -1), "regions"), axis=-1)
    # More load can only raise the odds of each grade against the one below, which fixes the evidence's sign.
    steps = layers.Dense(
        grades - 1,
        kernel_initializer=keras.initializers.Constant(1.0),
        kernel_constraint=keras.constraints.NonNeg(),
        name="steps",
    )(loads)
    logits = ops.cumsum(ops.pad(steps, [[0, 0], [1, 0]]), axis=-1)
    return keras.Model(volume, {"features": loads, "logits": logits, "evidence": evidence}, name="grader")
