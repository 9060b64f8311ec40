"""From a scan and its reconstruction to a heat map, and from a heat map to a mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from kerasmed.evaluation.detection import parts
from kerasmed.tasks.anomaly.recipe import Recipe
from kerasmed.tasks.anomaly.space import CEILING

_SIGNS = {"bright": (1.0,), "dark": (-1.0,), "both": (1.0, -1.0), "none": ()}
_SPATIAL_AXES = (1, 2, 3)


@dataclass(frozen=True)
class Cleanup:
    kinds: Sequence[str]  # of lesion, for each channel: "bright", "dark", "both" or "none"
    median: int  # voxels
    erosion: int  # voxels

    @classmethod
    def of(cls, recipe: Recipe, levels: np.ndarray) -> "Cleanup":
        """`levels` are the intensities of fluid, grey and white matter, as (3, channels)."""
        kinds = lesion_kinds(levels) if recipe.lesions == "auto" else [recipe.lesions] * levels.shape[1]
        return cls(tuple(kinds), recipe.median, round(recipe.erosion / recipe.spacing))

    def __call__(self, scans: Any, reconstructions: Any, xp: Any) -> Any:
        """The heat maps of a batch. `xp` is `numpy` or `keras.ops`, so that the exported graph shares this."""
        brain = xp.sign(xp.max(scans, axis=4, keepdims=True))
        # Filtering comes before the sign is dropped, so that the two sides of a misplaced edge cancel.
        residual = (xp.minimum(scans, CEILING) - reconstructions) * brain
        for axis in _SPATIAL_AXES:
            residual = _median(_neighbours(residual, axis, self.median // 2, xp), xp)
        for _ in range(self.erosion):
            brain = _eroded(brain, xp)

        heat = 0.0
        for channel, kind in enumerate(self.kinds):
            for sign in _SIGNS[kind]:
                heat = xp.maximum(heat, residual[..., channel] * sign)
        return heat * brain[..., 0]


def lesion_kinds(levels: np.ndarray) -> list[str]:
    """What to look for in each channel, from its (fluid, grey, white) intensities: FLAIR's lesions are bright."""
    kinds = []
    for fluid, grey, white in levels.T:
        is_flair = fluid < 0.8 * white and grey > 0.88 * white
        kinds.append("bright" if is_flair else "both")
    return kinds


def without_small_parts(mask: np.ndarray, least_voxels: float) -> np.ndarray:
    numbers, sizes = parts(mask)
    kept = np.zeros_like(mask)
    kept[mask] = sizes[numbers] >= least_voxels
    return kept


def _neighbours(values: Any, axis: int, reach: int, xp: Any) -> list[Any]:
    """The batch, shifted along one axis by each distance from `-reach` to `reach`."""
    padded = xp.pad(values, [(reach, reach) if other == axis else (0, 0) for other in range(5)])
    earlier_axes = [slice(None)] * axis
    windows = [slice(start, start + values.shape[axis]) for start in range(2 * reach + 1)]
    return [padded[(*earlier_axes, window)] for window in windows]


def _eroded(mask: Any, xp: Any) -> Any:
    neighbours = []
    for axis in _SPATIAL_AXES:
        neighbours += _neighbours(mask, axis, 1, xp)
    return reduce(xp.minimum, neighbours)


def _median(values: list[Any], xp: Any) -> Any:
    """Bubble the larger half out of the way. Unlike a sort, this needs no copy of the volume for each neighbour."""
    for end in range(len(values) - 1, len(values) // 2, -1):
        for index in range(end):
            first, second = values[index : index + 2]
            values[index] = xp.minimum(first, second)
            values[index + 1] = xp.maximum(first, second)
    return reduce(xp.maximum, values[: len(values) // 2 + 1])
