"""Judging a registration, and drawing it so that a person can judge it too."""

from functools import cache

import numpy as np
from scipy import ndimage

from kerasmed.imaging import template
from kerasmed.imaging.registration import Registration

LEAST_QUALITY = 0.65
LEAST_COVERAGE = 0.9
SCALES = (0.65, 1.15)  # of the template, which is larger than most brains


def registration_problem(found: Registration, *, least_quality: float = LEAST_QUALITY) -> str:
    """Why the registration cannot be trusted, or "" if it can."""
    if found.quality < least_quality:
        return (
            f"registration failed (quality {found.quality:.2f}, under {least_quality}). "
            "Check that it is a scan of the whole brain, and that its header has the right orientation."
        )
    if not (SCALES[0] < found.scales.min() and found.scales.max() < SCALES[1]):
        return "registration failed: what was found is not the size of an adult brain. Check the voxel size."
    if found.coverage < LEAST_COVERAGE:
        return f"only {found.coverage:.0%} of the brain is in the scan."
    return ""


def registration_picture(volume: np.ndarray) -> np.ndarray:
    """Three RGB views of a volume on the 2 mm grid, with the template's outline. The face is blanked."""
    inside, shown = _views(template.brain()), _views(near_brain())
    values = _views(volume) * shown
    top = np.percentile(values[inside], 99.5)
    grey = (255 * (values / top if top > 0 else 0 * values).clip(0, 1)).astype(np.uint8)
    picture = np.stack([grey] * 3, axis=-1)
    picture[ndimage.binary_dilation(inside) & ~inside] = (255, 170, 0)
    return picture


@cache
def near_brain() -> np.ndarray:
    """The brain and 8 mm around it: enough to see a misfit, and too little to show a face."""
    return template.depth() >= -8


def _views(volume: np.ndarray) -> np.ndarray:
    return np.concatenate([volume[42], volume[:, 46], volume[:, :, 42].T]).T[::-1]
