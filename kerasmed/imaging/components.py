"""Connected parts of a mask."""

import numpy as np
from scipy import ndimage


def largest_component(mask: np.ndarray) -> np.ndarray:
    """The largest part of a boolean mask. Voxels that touch at a corner are connected."""
    parts, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return parts == 1 + np.bincount(parts[mask])[1:].argmax() if count > 1 else mask
