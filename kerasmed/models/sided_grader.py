"""Grading as a reader does: by how many regions stand out, how far, and whether one side outshines the other."""

import keras
import numpy as np
from keras import initializers, layers, ops, regularizers

_PENALTY = 0.003
_BIAS_SCALE = 3.0  # the steps' offsets have further to go than their slopes, at one learning rate


def build_sided_grader(shape: tuple[int, ...], *, ratios: int, grades: int) -> keras.Model:
    """Each region's description on each side in; "features", "logits" and each side's "evidence" out.

    Args:
        shape: (regions, 2, channels). The first channel is the region's SUVR.
        ratios: how many channels are SUVRs. The others are an image backbone's features.
    """
    descriptions = keras.Input(shape, name="descriptions")
    scaler = layers.EinsumDense("brsc,rc->brsc", shape, bias_axes="rc", trainable=False, name="typical")
    by_side = scaler(descriptions)
    both_sides = ops.mean(by_side, axis=2, keepdims=True)
    features = shape[-1] - ratios

    # A region's load starts as its SUVR. All else must earn its weight, and is shared by the regions.
    load = both_sides[..., :1] + _correction(both_sides[..., :ratios], _PENALTY, "ratios")
    load += _correction(both_sides[..., ratios:] / features, 3 * _PENALTY / features, "image")
    # A person's two sides are alike in anatomy, so a small difference between them says much.
    difference = by_side[..., :1] - ops.flip(by_side[..., :1], axis=2)
    side_loads = load + _rising(1, 0.5, "asymmetry", use_bias=False)(difference)

    # Sorting makes the regions interchangeable, so that one positive region teaches the network about all.
    loads = ops.sort(ops.max(side_loads[..., 0], axis=2), axis=-1)
    offsets = initializers.Constant(np.linspace(-1, -3, grades - 1).tolist())
    steps = _rising(grades - 1, 0.3, "steps", bias_initializer=offsets)
    logits = ops.cumsum(ops.pad(_BIAS_SCALE * steps(loads / _BIAS_SCALE), [[0, 0], [1, 0]]), axis=-1)

    alone = ops.pad(side_loads, [[0, 0], [0, 0], [0, 0], [shape[0] - 1, 0]])
    evidence = _BIAS_SCALE * steps(alone / _BIAS_SCALE)[..., 0]
    return keras.Model(descriptions, {"features": loads, "logits": logits, "evidence": evidence}, name="grader")


def set_typical(grader: keras.Model, healthy: np.ndarray, everyone: np.ndarray, *, ratios: int) -> None:
    """Measure each channel from its mean in the `healthy`: SUVRs in tenths, and features by their spread."""
    typical = healthy.mean(axis=(0, 2))
    spread = (everyone - typical[:, None]).std(axis=(0, 1, 2))
    spread += 0.1 * spread[ratios:].mean()
    spread[:ratios] = 0.1
    kernel = np.broadcast_to(1 / spread, typical.shape)
    grader.get_layer("typical").set_weights([kernel, (-typical * kernel)[:, None]])


def _correction(x: keras.KerasTensor, penalty: float, name: str) -> keras.KerasTensor:
    dense = layers.Dense(
        1, use_bias=False, kernel_initializer="zeros", kernel_regularizer=regularizers.L2(penalty), name=name
    )
    return dense(x)


def _rising(width: int, start: float, name: str, **options: object) -> keras.Layer:
    """More uptake can only raise its outputs, which fixes the evidence's sign."""
    return layers.Dense(
        width,
        kernel_initializer=initializers.Constant(start),
        kernel_constraint=keras.constraints.NonNeg(),
        name=name,
        **options,
    )
