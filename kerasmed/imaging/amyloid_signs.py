"""Whether registered voxels are a late, corrected and unsaturated amyloid PET scan, whatever the header says.

The limits and what they were tried on are in docs/bapl.md.
"""

from collections.abc import Callable
from typing import Any

from kerasmed.imaging.plausibility import is_too_sharp_for_pet
from kerasmed.imaging.uptake import Means

# Every amyloid tracer stays in myelin. These are over the cerebellar grey matter, with room for PiB and NAV4694.
_WHITE_MATTER = {"pons": (1.3, 4.0), "white_matter": (1.25, 4.0), "cerebellar_white": (1.15, 4.0)}
_CORTEX = (0.3, 1.7)  # over the white matter
_MOST_DEEP_GREY = 1.8  # over the brighter of white matter and cortex
_MOST_RIM = 0.22
_MOST_SATURATED = 0.03  # of the middle of the brain
_MOST_BLANK = 0.01  # of a region

PROBES = ("global", "cerebellar_grey", *_WHITE_MATTER, "striatum", "thalamus", "inner", "rim")  # and the reference

MRI = "it has edges finer than PET resolves, so it looks like an MRI."
SATURATED = "it is saturated: its brightest voxels were cut off at one value. Export it again with its full range."
NOT_AMYLOID = (
    "its white matter and pons do not stand out as with every amyloid tracer, so it looks like another tracer, "
    "an early-phase scan or an MRI."
)
UNCORRECTED = "it fades towards the middle of the head, so it looks like a scan without attenuation correction."
BLANK = "a region that is measured is partly blank."


def faults(volumes: Any, measure: Callable[[Any], Means], xp: Any) -> dict[str, Any]:
    """For each reason to refuse a scan, the likeliest cause first, whether it holds of each in a batch.

    Args:
        volumes: uptake ratios on the 2 mm grid.
        measure: gives the probes' values, as `uptake.measure` does.
        xp: `numpy` or `keras.ops`, so that the preparation and the exported graph share these tests.
    """
    means = measure(volumes)
    blanks = measure(xp.where(xp.equal(volumes, 0), 1.0, 0.0))
    return {
        SATURATED: _is_saturated(volumes, xp),
        NOT_AMYLOID: xp.logical_not(_has_amyloid_pattern(means, xp)),
        UNCORRECTED: _fades_inwards(means, xp),
        MRI: is_too_sharp_for_pet(volumes, xp),
        BLANK: xp.maximum(blanks["cerebellum"], blanks["global"]) > _MOST_BLANK,
    }


def _has_amyloid_pattern(means: Means, xp: Any) -> Any:
    grey, white, cortex = means["cerebellar_grey"], means["white_matter"], means["global"]
    holds = [cortex > _CORTEX[0] * white, cortex < _CORTEX[1] * white]
    for name, (least, most) in _WHITE_MATTER.items():
        holds += [means[name] > least * grey, means[name] < most * grey]
    for name in ("striatum", "thalamus"):  # where many receptor ligands gather
        holds.append(means[name] < _MOST_DEEP_GREY * xp.maximum(white, cortex))
    return xp.all(xp.stack(holds, axis=1), axis=1)


def _fades_inwards(means: Means, xp: Any) -> Any:
    # Cortex that outshines the white matter brightens the rim too.
    excess = means["global"] / xp.maximum(means["white_matter"], 1e-6) - 0.9
    return means["rim"] > (_MOST_RIM + 0.55 * xp.maximum(excess, 0.0)) * means["inner"]


def _is_saturated(volumes: Any, xp: Any) -> Any:
    middle = volumes[:, 12:68, 14:84, 32:62]
    brightest = xp.max(middle, axis=(1, 2, 3), keepdims=True)
    return xp.mean(xp.where(middle > 0.99 * brightest, 1.0, 0.0), axis=(1, 2, 3)) > _MOST_SATURATED
