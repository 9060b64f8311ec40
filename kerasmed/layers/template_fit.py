"""Checking, inside an exported model, that a volume was registered and not merely resized."""

import keras
import numpy as np
from keras import layers, ops

from kerasmed.imaging import regions, template
from kerasmed.imaging.quality import near_brain
from kerasmed.layers.constants import weighted_sums

CELL = 8  # mm

# Registered scans measure 0.62 or more, and resized ones 0.59 or less. That gap is narrow, so a volume
# that is blank away from the brain, as the preparation leaves it, is held to a lower mark.
_CLEARLY_REGISTERED = 0.65
_POSSIBLY_REGISTERED = 0.45


def is_registered(
    volume: keras.KerasTensor, *, mask: np.ndarray | None = None, least: float = _POSSIBLY_REGISTERED
) -> keras.KerasTensor:
    """Whether a mix of tissue maps explains each volume of a batch. False where blank or not finite.

    Args:
        volume: (batch, x, y, z) on an MNI grid whose spacing divides 8 mm, with values near 1.
        mask: where, on the 2 mm grid, the preparation keeps voxels; by default in and near the brain.
        least: the mark for a volume that is blank outside the mask.
    """
    kept = near_brain() if mask is None else mask
    factor = round(CELL * volume.shape[1] / template.FIELD[0])
    cells = ops.squeeze(layers.AveragePooling3D(factor)(ops.expand_dims(volume, -1)), -1)
    inside, outside = _cells(near_brain()) > 0.9, _cells(kept) == 0
    grey = template.tissue("gm")
    maps = [template.brain(), grey, template.tissue("wm"), grey * regions.territories()["cerebellum"]]
    basis = np.zeros((1 + len(maps), *inside.shape))
    basis[:, inside] = np.linalg.qr(np.c_[np.ones(inside.sum()), *(_cells(each)[inside] for each in maps)])[0].T
    along = ops.square(weighted_sums(cells, list(basis), "template_maps"))
    power = weighted_sums(ops.square(cells), [inside, outside], "template_power")
    explained, variance = ops.sum(along[:, 1:], axis=1), power[:, 0] - along[:, 0]
    mark = ops.where(power[:, 1] < 1e-3 * power[:, 0], least, max(least, _CLEARLY_REGISTERED))
    return ops.logical_and(explained > mark * variance, variance > 1e-3 * power[:, 0])


def _cells(values: np.ndarray) -> np.ndarray:
    return values.reshape([part for length in values.shape for part in (length // 4, 4)]).mean(axis=(1, 3, 5))
