"""Regions of MNI space: the template's tissue maps, cut by simple surfaces. They are not the Centiloid masks."""

from functools import cache

import numpy as np
from scipy import ndimage

from kerasmed.imaging import template

READ_REGIONS = ("frontal", "temporal", "parietal", "precuneus")  # where a reader looks for amyloid


@cache
def territories() -> dict[str, np.ndarray]:
    """Disjoint parts of the 2 mm grid, each reaching past the tissue that it is named for."""
    x, y, z = np.broadcast_arrays(*template.mni_grid().axes())
    side = np.abs(x)
    tentorium = -24 + 24 * np.exp(-((side / 24) ** 2) - ((y + 52) / 24) ** 2) - 0.5 * np.maximum(y + 44, 0)
    sylvian_fissure = 3 - 0.4 * y
    central_sulcus = -14 - 0.45 * (z - 35)
    outlines = {
        "brainstem": (side < 16) & (y > -42 + 0.25 * np.minimum(z + 35, 0)) & (y < -10) & (z < -8),
        "cerebellum": (z < tentorium) & (y < -28),
        "deep": (side / 34) ** 2 + ((y + 4) / 34) ** 2 + ((z - 4) / 24) ** 2 < 1,
        "precuneus": (side < 16) & (y > -74) & (y < -26) & (z > 14) & (z < 62),
        "temporal": (side > 42) & (z < np.minimum(sylvian_fissure, 18)) & (y > -66) & (y < 20),
        "frontal": (y > central_sulcus) & ((z > sylvian_fissure + 4) | (y > 24)),
        "parietal": (y <= central_sulcus) & (y > -80) & (z > 24),
    }
    taken, parts = np.zeros(x.shape, bool), {}
    for name, outline in outlines.items():
        parts[name] = outline & ~taken
        taken |= outline
    return parts | {"other": ~taken}


@cache
def masks() -> dict[str, np.ndarray]:
    """The grey matter of each read region, their union "cortex", and the whole "cerebellum" less its rim."""
    parts, grey = territories(), template.tissue("gm") > 0.5
    found = {name: parts[name] & grey for name in READ_REGIONS}
    cerebellum = ndimage.binary_erosion(parts["cerebellum"] & template.brain(), iterations=2)
    return found | {"cortex": np.any(list(found.values()), axis=0), "cerebellum": cerebellum}
