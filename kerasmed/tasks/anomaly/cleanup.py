"""From a scan and its reconstruction to a heat map, and from a heat map to a mask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from kerasmed.evaluation.detection import parts
from kerasmed.tasks.anomaly.space import CEILING


@dataclass(frozen=True)
class Cleanup:
    kinds: Sequence[str]  # for each channel: "bright", "dark", "both" or "none"
    median: int  # voxels
    erosion: int  # voxels

    def __call__(self, scans: Any, redrawn: Any, xp: Any) -> Any:
        """The heat maps of a batch. `xp` is `numpy` or `keras.ops`, so that the exported graph shares this."""
        brain = xp.sign(xp.max(scans, axis=4, keepdims=True))
        # Filtering comes before the sign is dropped, so that the two sides of a misplaced edge cancel.
        residual = (xp.minimum(scans, CEILING) - redrawn) * brain
        for axis in (1, 2, 3):
            residual = _median(_neighbours(residual, axis, self.median // 2, xp), xp)
        for _ in range(self.erosion):
            brain = reduce(xp.minimum, (each for axis in (1, 2, 3) for each in _neighbours(brain, axis, 1, xp)))
        signs = {"bright": (1.0,), "dark": (-1.0,), "both": (1.0, -1.0), "none": ()}
        excesses = [residual[..., index] * sign for index, kind in enumerate(self.kinds) for sign in signs[kind]]
        return reduce(xp.maximum, excesses, 0.0) * brain[..., 0]


def thresholding(image: np.ndarray, cleanup: Cleanup) -> tuple[np.ndarray, np.ndarray]:
    """The classical baseline, with the same clean-up: intensity itself is the heat, against a flat reconstruction.

    Fluid is as dark as any lesion, so it looks for dark ones only when told to. Given FLAIR, it uses that alone.
    """
    if "dark" in cleanup.kinds:
        flat, kinds = CEILING * np.ones_like(image), cleanup.kinds
    else:
        has_flair = "bright" in cleanup.kinds
        flat, kinds = 0 * image, ["none" if has_flair and kind == "both" else "bright" for kind in cleanup.kinds]
    return flat, replace(cleanup, kinds=kinds)(image[None], flat[None], np)[0]


def kinds_of(levels: np.ndarray) -> list[str]:
    """What to look for in each channel, from its (fluid, grey, white) intensities: FLAIR's lesions are bright."""
    return ["bright" if fluid < 0.8 * white and grey > 0.88 * white else "both" for fluid, grey, white in levels.T]


def without_small_parts(mask: np.ndarray, least: float) -> np.ndarray:
    """`least` is in voxels."""
    numbers, sizes = parts(mask)
    kept = np.zeros_like(mask)
    kept[mask] = sizes[numbers] >= least
    return kept


def fit_threshold(heats: Sequence[np.ndarray], leasts: Sequence[float], most: float) -> float:
    """The lowest threshold at which the masks, rid of their small parts, hold at most `most` voxels in all."""
    low, high = 0.0, CEILING
    for _ in range(13):
        middle = (low + high) / 2
        masks = (without_small_parts(heat > middle, least) for heat, least in zip(heats, leasts, strict=True))
        low, high = (middle, high) if sum(map(np.count_nonzero, masks)) > most else (low, middle)
    return high


def _neighbours(values: Any, axis: int, reach: int, xp: Any) -> list[Any]:
    padded = xp.pad(values, [(reach, reach) if other == axis else (0, 0) for other in range(5)])
    return [padded[(*[slice(None)] * axis, slice(at, at + values.shape[axis]))] for at in range(2 * reach + 1)]


def _median(values: list[Any], xp: Any) -> Any:
    """Bubble the larger half out of the way. Unlike a sort, this needs no copy of the volume for each neighbour."""
    for end in range(len(values) - 1, len(values) // 2, -1):
        for at in range(end):
            values[at : at + 2] = xp.minimum(values[at], values[at + 1]), xp.maximum(values[at], values[at + 1])
    return reduce(xp.maximum, values[: len(values) // 2 + 1])
