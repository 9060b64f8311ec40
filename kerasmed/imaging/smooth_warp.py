"""A smooth warp after the affine fit, made of a few cosines along each axis (Ashburner and Friston 1999).

PET shows lobes and ventricles but no gyri, so the warp bends only over several centimetres.
"""

import numpy as np
from scipy import linalg

from kerasmed.imaging import template
from kerasmed.imaging.geometry import interpolate, transform_axes
from kerasmed.imaging.pose_fit import PoseFit, ceiling_of, matrix_of
from kerasmed.imaging.warps import Warp

_COSINES = (6, 7, 6)
_STIFFNESS = 2e-5
_STEPS = 4


def fit_smooth_warp(fit: PoseFit, pose: np.ndarray) -> Warp:
    """The displacement in MNI space, applied before the pose, that makes the scan most like its mix of maps."""
    seen = fit.sees(pose)
    points, maps = fit.lattice.points[:, seen], fit.lattice.maps[seen]
    counted = fit.lattice.chosen.copy()
    counted[counted] = seen
    to_voxels = (fit.to_voxels @ matrix_of(pose)).astype(np.float32)
    voxels, linear = to_voxels @ points, to_voxels[:, :3]

    # The mix stays fixed. Refitted, it would let the warp shrink the brain away from its uncertain edge.
    values, _ = interpolate(fit.scan.data, voxels)
    ceiling = ceiling_of(values)
    values = values.clip(max=ceiling)
    target = maps @ np.linalg.lstsq(maps, values)[0]
    length = np.linalg.norm(values - values.mean())

    stride = fit.level.stride
    cosines = [each[stride // 2 :: stride] for each in _cosines()]
    stiffness = np.tile(_STIFFNESS * _bending().ravel(), 3)
    weights = np.zeros((3, *_COSINES), np.float32)
    for _ in range(_STEPS):
        shifts = transform_axes(weights, cosines)[:, counted]
        values, voxel_slopes = interpolate(fit.scan.data, voxels + linear @ shifts)
        slopes = np.zeros((3, *counted.shape), np.float32)
        slopes[:, counted] = linear.T @ (voxel_slopes * (values < ceiling)) / length
        residuals = np.zeros(counted.shape, np.float32)
        residuals[counted] = (values.clip(max=ceiling) - target) / length

        gradient = transform_axes(slopes * residuals, [each.T for each in cosines]).ravel()
        curvature = _curvature(slopes, cosines) + np.diag(stiffness)
        step = linalg.cho_solve(linalg.cho_factor(curvature), gradient + stiffness * weights.ravel())
        weights -= step.reshape(weights.shape)
    return Warp(transform_axes(weights, _cosines()))


def _cosines() -> list[np.ndarray]:
    """For each axis of the 2 mm grid, (voxels, cosines)."""
    return [
        np.cos(np.pi * np.outer(np.arange(length) + 0.5, np.arange(count)) / length).astype(np.float32)
        for length, count in zip(template.mni_grid().shape, _COSINES, strict=True)
    ]


def _bending() -> np.ndarray:
    """The cost of each product of cosines: its bending energy, and a little for moving at all."""
    half_waves = np.indices(_COSINES) * (template.FIELD[0] / template.FIELD).reshape(3, 1, 1, 1)
    return np.square(1 + np.square(half_waves).sum(axis=0)).astype(np.float32)


def _curvature(slopes: np.ndarray, cosines: list[np.ndarray]) -> np.ndarray:
    """The Gauss-Newton matrix. The basis is separable, so it is summed one axis at a time."""
    pairs = [np.einsum("vi,vj->ijv", each, each).reshape(-1, len(each)) for each in cosines]
    sums = transform_axes(slopes[:, None] * slopes, pairs).reshape(3, 3, *np.repeat(_COSINES, 2))
    size = 3 * np.prod(_COSINES)
    return sums.transpose(0, 2, 4, 6, 1, 3, 5, 7).reshape(size, size)
