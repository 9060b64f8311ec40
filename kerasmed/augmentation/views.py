"""Copies of a PET scan's slices as another scanner, and another registration, might have given them."""

import numpy as np
from scipy import ndimage


def another_view(slices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move, blur, rescale and add noise to (slices, rows, columns) uptake ratios at 2 mm, all alike."""
    linear = np.eye(3)
    linear[1:, 1:] += rng.normal(0, 0.02, (2, 2))
    centre = (np.array(slices.shape) - 1) / 2
    moved = ndimage.affine_transform(slices, linear, centre - linear @ centre + [0, *rng.normal(0, 0.5, 2)], order=1)
    inside, sigma = (slices > 0).astype(np.float32), rng.uniform(0.3, 1.8)
    # The slices are blank away from the brain, and that edge must not bleed inwards.
    blurred, weight = (ndimage.gaussian_filter(each, sigma, axes=(1, 2)) for each in (moved * inside, inside))
    noise = ndimage.gaussian_filter(rng.standard_normal(slices.shape, np.float32), 1)
    noisy = blurred / weight.clip(1e-3) + noise / noise.std() * rng.uniform(0, 0.06)
    return (noisy * inside * rng.normal(1, 0.02)).astype(np.float32)
