"""Regions of MNI space: the template's tissue maps, cut by simple surfaces. They are not the Centiloid masks."""

from functools import cache
from typing import Literal

import numpy as np
from scipy import ndimage

from kerasmed.imaging import template
from kerasmed.imaging.components import largest_component

READ_REGIONS = ("frontal", "temporal", "parietal", "precuneus")  # where a reader looks for amyloid
_GLOBAL_SHARES = {"frontal": 0.52, "temporal": 0.17, "parietal": 0.15, "precuneus": 0.16}


@cache
def territories() -> dict[str, np.ndarray]:
    """Disjoint parts of the 2 mm grid, each reaching past the tissue that it is named for."""
    x, y, z = np.broadcast_arrays(*template.mni_grid().axes())
    side = np.abs(x)
    tentorium = -24 + 24 * np.exp(-((side / 24) ** 2) - ((y + 52) / 24) ** 2) - 0.5 * np.maximum(y + 44, 0)
    sylvian_fissure = 3 - 0.4 * y
    past_central_sulcus = y + 14 + 0.45 * (z - 35)  # forwards; amyloid spares the gyrus on either side of it
    parieto_occipital_sulcus = 10 - 1.45 * (y + 58)
    outlines = {
        "brainstem": (side < 16) & (y > -42 + 0.25 * np.minimum(z + 35, 0)) & (y < -10) & (z < -8),
        "cerebellum": (z < tentorium) & (y < -28),
        "deep": (side / 34) ** 2 + ((y + 4) / 34) ** 2 + ((z - 4) / 24) ** 2 < 1,
        "precuneus": (side < 16) & (y < -30) & (past_central_sulcus < -14) & (z > parieto_occipital_sulcus) & (z > 12),
        "temporal": (side > 44) & (z < np.minimum(sylvian_fissure - 4, 18)) & (y > -66) & (y < 10),
        "frontal": (y > 24) | ((past_central_sulcus > np.where(side < 14, 34, 20)) & (z > sylvian_fissure + 8)),
        "parietal": (side > 16) & (past_central_sulcus < -18) & (y > -78) & (z > 24),
    }
    taken, parts = np.zeros(x.shape, bool), {}
    for name, outline in outlines.items():
        parts[name] = outline & ~taken
        taken |= outline
    return parts | {"other": ~taken}


@cache
def masks() -> dict[str, np.ndarray]:
    """Where uptake is measured: each read region, the whole "cerebellum", and a few landmarks.

    They keep clear of the brain's surface, which atrophy empties and the scalp spills into.
    """
    x, y, z = template.mni_grid().axes()
    side, parts, depth = np.abs(x), territories(), template.depth()
    grey, white = _smooth_tissue("gm"), _smooth_tissue("wm")
    cortex = (grey > 0.42) & (depth > 6)
    found = {name: parts[name] & cortex for name in READ_REGIONS}
    found["other_cortex"] = parts["other"] & cortex

    # Like the standard's, it leaves out the top, which the cortex spills into, and the bottom, which is often cut.
    top = -18 - 0.5 * np.maximum(side + 0.6 * y + 10, 0)
    fourth_ventricle = (side < 6) & (y > -50)
    found["cerebellum"] = parts["cerebellum"] & (depth > 2.5) & (y < -38) & (z > -56) & (z < top) & ~fourth_ventricle
    found["cerebellar_grey"] = found["cerebellum"] & (white < 0.15) & (depth > 4)
    found["cerebellar_white"] = found["cerebellum"] & (white > 0.6)
    found["pons"] = (x / 11) ** 2 + ((y + 27) / 9) ** 2 + ((z + 33) / 10) ** 2 < 1
    found["white_matter"] = (white > 0.9) & (z > 30) & (side > 18)  # above the ventricles, however wide
    found["striatum"] = ((side - 21) / 8) ** 2 + ((y - 7) / 11) ** 2 + ((z + 2) / 8) ** 2 < 1
    found["thalamus"] = ((side - 11) / 7) ** 2 + ((y + 19) / 10) ** 2 + ((z - 6) / 7) ** 2 < 1
    return found


@cache
def global_cortex() -> np.ndarray:
    """Weights that sum to 1 over the middle of each read region, in about the Centiloid standard's shares."""
    x, y, z = template.mni_grid().axes()
    grey = _smooth_tissue("gm")
    middles = {
        "frontal": (grey > 0.36) & (y > 22) & (z > -20) & (z < 48),
        "temporal": (grey > 0.5) & (np.abs(x) > 48) & (y < -4) & (z > -22),
        "parietal": (grey > 0.36) & (y < -42) & (z < 54),
        "precuneus": (grey > 0.5) & (z > 16) & (z < 60),
    }
    weights = np.zeros(grey.shape, np.float32)
    for name, share in _GLOBAL_SHARES.items():
        middle = territories()[name] & middles[name] & (template.depth() > 7)
        weights[middle] = share / middle.sum()
    return weights


@cache
def _smooth_tissue(name: Literal["gm", "wm"]) -> np.ndarray:
    return template.blurred(template.tissue(name), 8)


def grey_matter_parts() -> list[np.ndarray]:
    """The grey matter of each named territory, which may have a brightness of its own."""
    return [template.tissue("gm") * part for name, part in territories().items() if name != "other"]


def skull_base() -> np.ndarray:
    """What lies around the lower brain: soft tissue, where the vault has bone."""
    return ~template.brain() & (template.mni_grid().axes()[2] < -15)


@cache
def lateral_ventricles() -> np.ndarray:
    x, y, z = template.mni_grid().axes()
    fluid = template.tissue("gm") + template.tissue("wm") < 0.5
    box = (np.abs(x) > 2) & (np.abs(x) < 34) & (y > -60) & (y < 34) & (z > -2) & (z < 34)
    cistern = (np.abs(x) < 12) & (y < -28) & (z < 16)
    left = largest_component(fluid & box & ~cistern & (x < 0) & (template.depth() > 22))
    return left | left[::-1]


def hemispheres() -> dict[str, np.ndarray]:
    x = template.mni_grid().axes()[0]
    return {"left": x < 0, "right": x > 0}


@cache
def uptake_maps() -> np.ndarray:
    """What amyloid PET is a mix of. Two shells around the ventricles let them be wider than the template's."""
    grey, white = template.tissue("gm"), template.tissue("wm")
    to_ventricles = ndimage.distance_transform_edt(~lateral_ventricles(), sampling=2)
    shells = [(grey + white) * (to_ventricles <= reach) for reach in (4, 8)]
    on_the_left = [grey * territories()[name] * hemispheres()["left"] for name in READ_REGIONS]
    return np.array([grey, white, *grey_matter_parts(), *on_the_left, *shells, skull_base()], np.float32)
