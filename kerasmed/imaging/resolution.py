"""Bringing registered PET to one resolution, since a sharper scanner gives a positive brain a higher SUVR."""

from functools import cache

import numpy as np

from kerasmed.imaging import regions, template
from kerasmed.imaging.quality import near_brain

# People's gyri differ from the template's, which looks like blur too. A scan of about 7 mm has this much in all.
COMMON_BLUR = 10.0

_TRIED = (5, 8, 11, 14)  # FWHM, mm
_EVERY = (slice(1, None, 2),) * 3


def apparent_blur(uptake: np.ndarray) -> float:
    """The FWHM by which the template's maps must be blurred to explain the scan best. Noise does not bias it."""
    inside, bases = _bases()
    values = uptake[_EVERY][inside]
    explained = [np.square((values - values.mean()) @ basis).sum() for basis in bases]
    parabola = np.polynomial.Polynomial.fit(_TRIED, explained, 2)
    widths = np.linspace(_TRIED[0], _TRIED[-1], 901)
    return float(widths[parabola(widths).argmax()])


def at_common_resolution(uptake: np.ndarray) -> np.ndarray:
    """Smooth a sharp scan. A smoother one is left as it is, since sharpening it would invent detail."""
    lacking = COMMON_BLUR**2 - apparent_blur(uptake) ** 2
    if lacking <= 0:
        return uptake
    near = near_brain()
    smooth, weight = template.blurred(np.array([uptake, near]), np.sqrt(lacking))
    return near * smooth / weight.clip(1e-3)


@cache
def _bases() -> tuple[np.ndarray, list[np.ndarray]]:
    inside = template.depth()[_EVERY] > 4
    maps = [template.blurred(regions.uptake_maps(), fwhm, stride=2)[:, inside] for fwhm in _TRIED]
    return inside, [np.linalg.qr((each - each.mean(axis=1, keepdims=True)).T)[0] for each in maps]
