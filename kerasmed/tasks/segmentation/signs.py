"""What a volume's voxels say of the kind of scan that it is. Most files have no header that says so."""

from typing import Any

import numpy as np
from scipy import ndimage, stats

from kerasmed.imaging.sharpness import sharpness

# Hounsfield units
AIR = -900
SOFT_TISSUE = (-200, 400)  # from fat to contrast-filled blood
INTERCEPT = 1024  # what scanners add, to store CT without a sign

_SAMPLE = 2**19
_MOST_LABELS = 32
_LAYERS = 5


def signs_of(image: np.ndarray, spacing: np.ndarray) -> dict[str, Any]:
    """Each sign for each channel of an (x, y, z, channels) volume."""
    step = int(np.ceil((image.size / _SAMPLE) ** (1 / 3)))
    sample = image[::step, ::step, ::step].astype(np.float32)
    samples = sample.reshape(-1, image.shape[3]).T
    return {
        "is_hounsfield": [is_hounsfield(values) for values in samples],
        "shows_air": [np.mean(values < AIR) > 0.01 for values in samples],
        "lacks_intercept": [lacks_intercept(values) for values in samples],
        "is_labels": [len(np.unique(values)) <= _MOST_LABELS for values in samples],
        "sharpness": [sharpness(channel, spacing) for channel in np.moveaxis(image, 3, 0)],
        "depth_profiles": depth_profiles(sample, spacing),
    }


def is_hounsfield(values: np.ndarray) -> bool:
    """Whether these are CT numbers: a body that is mostly near water, with fat or air below it."""
    scanned = values[values > values.min()]  # without what was clipped, or filled in
    # Nothing is thinner than air but the padding in a slice's corners, which lies far lower.
    if _count(scanned, -1500, -1075) > 0.1 * scanned.size or _count(scanned, -np.inf, -1075) > 0.35 * scanned.size:
        return False
    soft = _count(scanned, *SOFT_TISSUE)
    if soft <= _count(scanned, -300, np.inf) / 2 or soft < _count(scanned, -700, -300) / 2:
        return False
    # Noise can take MRI and PET below 0 too, but it only thins out from there. Air and fat are peaks.
    counts, _ = np.histogram(values, np.arange(-1100, 1, 25))
    valleys = np.minimum.accumulate(counts[::-1])[::-1]
    return bool((counts - 1.25 * valleys).max() > 0.005 * values.size)


def lacks_intercept(values: np.ndarray) -> bool:
    """Whether these are CT numbers as they are stored: noisy air near 0, and most tissue close to 1024."""
    units = values[values > values.min()] - INTERCEPT
    air, tissue = _count(units, -1100, -950), _count(units, -150, 150)
    return air > 0.05 * units.size and tissue > 0.6 * _count(units, -700, np.inf) and tissue > 0.02 * units.size


def depth_profiles(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """How bright each channel is from the body's surface to its middle, as (channels, layers).

    Brightness is a rank, so no intensity scale matters. In a brain, T1 rises with depth and FLAIR does not.
    """
    inside = (image >= image.mean(axis=(0, 1, 2), dtype=float)).any(axis=3)
    depths = ndimage.distance_transform_edt(ndimage.binary_fill_holes(inside), sampling=spacing)[inside]
    ranks = stats.rankdata(image[inside], axis=0) / max(len(depths), 1)
    layers = np.array_split(np.argsort(depths, kind="stable"), _LAYERS)
    return np.array([ranks[layer].sum(axis=0) / max(len(layer), 1) for layer in layers]).T


def _count(values: np.ndarray, low: float, high: float) -> int:
    return int(np.count_nonzero((values >= low) & (values < high)))
