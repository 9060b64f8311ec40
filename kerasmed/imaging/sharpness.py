"""Telling PET from MRI by its edges, in any part of the body and without registration."""

import numpy as np
from scipy import ndimage

# Real PET measures 1.2 to 1.8, but for a masked map and a noisy phantom. Real MRI measures 2.1 or more, and about 1.9
# once resampled to 4 mm.
BLURRED, SHARP = 1.85, 2.2

_FINE, _COARSE = 1.0, 4.0  # mm


def sharpness(channel: np.ndarray, spacing: np.ndarray) -> float:
    """How much steeper edges are at 1 mm than at 4 mm, within slices. NaN for a specimen too small to tell."""
    across = int(spacing.argmax()) if spacing.max() > 1.5 * spacing.min() else 2
    slices, steps = np.moveaxis(channel, across, 0), np.delete(spacing, across)
    if min(slices.shape[1:]) < 8 or min(slices.shape[1:] * steps) < 6 * _COARSE:
        return np.nan
    slices = slices[np.linspace(0, len(slices) - 1, 11)[1:-1].round().astype(int)].astype(float)

    def steepness(millimetres: float) -> float:
        smooth = ndimage.gaussian_filter(slices, (0, *(millimetres / steps)), mode="nearest")
        slopes = np.hypot(*np.gradient(smooth, *steps, axis=(1, 2)))
        return float(np.mean(slopes**4) ** (1 / 4))  # the strong edges count, not the noise

    return steepness(_FINE) / (steepness(_COARSE) or np.nan)
