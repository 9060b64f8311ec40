"""Uptake ratios of registered PET. Preparation, training, the export and prediction all measure with these."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from kerasmed.imaging import regions, template

CELL = 2  # voxels of the 2 mm grid along each side of a cell, over which the probes are constant
SIDED_REGIONS = (*regions.READ_REGIONS, "striatum")

# The standard masks' SUVR from our global cortex's, fitted on simulated cohorts by `benchmarks.amyloid calibration`.
SLOPE, INTERCEPT = 1.004, -0.061

Means = Mapping[str, Any]  # for each probe, one number a scan: arrays or Keras tensors


@cache
def probes() -> dict[str, np.ndarray]:
    """The weights on cells whose sums measure a scan: the mean of each region, and the "rim" and "inner" brain."""
    masks = dict(regions.masks())
    for name in SIDED_REGIONS:
        masks |= {f"{name}_{side}": masks[name] & half for side, half in regions.hemispheres().items()}
    masks["inner"] = template.depth() > 8
    weights = {name: mask / np.float32(mask.sum()) for name, mask in masks.items()}
    weights |= {"global": regions.global_cortex(), "rim": _rim_weights(masks["inner"])}
    return {name: _cell_means(each) * CELL**3 for name, each in weights.items()}


def measure(volumes: np.ndarray) -> Means:
    """Each probe's value in a batch of volumes on the 2 mm grid. `layers.probes.probing` does this in a graph."""
    cells = _cell_means(volumes).reshape(len(volumes), -1)
    return {name: cells @ weights.ravel() for name, weights in probes().items()}


def reference_level(means: Means, xp: Any) -> Any:
    """What every SUVR is divided by: the mean of the whole cerebellum, or 1 for a blank scan."""
    return xp.where(means["cerebellum"] > 0, means["cerebellum"], 1.0)


def uptake_ratios(means: Means, xp: Any) -> dict[str, Any]:
    """Each region's SUVR. The "global" one is on the Centiloid standard's scale."""
    reference = reference_level(means, xp)
    ratios = {name: mean / reference for name, mean in means.items()}
    return ratios | {"global": SLOPE * ratios["global"] + INTERCEPT}


def _cell_means(values: np.ndarray) -> np.ndarray:
    corners = [values[..., x::CELL, y::CELL, z::CELL] for x, y, z in np.ndindex(CELL, CELL, CELL)]
    return np.array(corners, np.float32).mean(axis=0)


def _rim_weights(inner: np.ndarray) -> np.ndarray:
    """They give how much more than its tissues explain the uptake rises from the middle of the head to its rim."""
    x, y, z = template.mni_grid().axes()
    outwards = (x / 70) ** 2 + ((y + 18) / 88) ** 2 + (np.maximum(z, 0) / 75) ** 2
    # Every other voxel will do for a fit so smooth.
    every = (slice(1, None, 2),) * 3
    chosen = inner[every]
    maps = template.blurred(regions.uptake_maps()[:-1], 9, stride=2)[:, chosen]
    usual = 1.3 * maps[0] + 2.2 * maps[1]
    rise = usual / usual.mean() * (outwards[every][chosen] - outwards[every][chosen].mean())
    weights = np.zeros(inner.shape, np.float32)
    weights[every][chosen] = np.linalg.pinv(np.column_stack([rise, np.ones(len(rise)), *maps]))[0]
    return weights
