"""Non-linear registration to the template, for a scan of any contrast that is already on an MNI grid."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from kerasmed.imaging import template
from kerasmed.imaging.geometry import transform_axes
from kerasmed.imaging.tissues import template_tissues

# Spacing (mm), iterations, and the sigmas (voxels) that smooth each update and the whole field.
_LEVELS = ((8, 16, 1.0, 0.5), (4, 20, 1.2, 0.55), (2, 6, 1.2, 0.7))
_MARGIN = 4  # mm around the brain that pull the fit
_INVERSE_SPACING = 4  # mm: an inverse moves only the template's maps, which are smoother than that


@dataclass(frozen=True)
class Warp:
    """A displacement in millimetres, as (3, x, y, z) on an MNI grid of any spacing."""

    field: np.ndarray

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        """At each point, the value that lies the displacement away. The volume may be on any MNI grid."""
        return self.each([volume])[0]

    def each(self, volumes: np.ndarray | list[np.ndarray]) -> np.ndarray:
        """Warp several volumes of one shape."""
        voxels = self.voxels(volumes[0].shape)
        return np.array([_sample(each, voxels) for each in volumes])

    def voxels(self, shape: tuple[int, ...]) -> np.ndarray:
        """Where each voxel of a grid of this shape takes its value from, as (3, x, y, z)."""
        return np.indices(shape, np.float32) + resized(self.field, shape) * np.float32(shape[0] / template.FIELD[0])

    def inverse(self) -> "Warp":
        shape = template.mni_grid(_INVERSE_SPACING).shape
        back = -resized(self.field, shape)
        for _ in range(6):
            voxels = (Warp(back).voxels(shape) + 0.5) * np.float32(self.field.shape[1] / shape[0]) - 0.5
            there = np.array([_sample(each, voxels) for each in self.field])
            back = (back - there) / 2  # half steps converge even where the warp stretches much
        return Warp(back)

    def stretch(self, shape: tuple[int, ...]) -> np.ndarray:
        """The Jacobian determinant: how much volume each point stands for."""
        spacing = template.FIELD[0] / self.field.shape[1]
        slopes = np.array(np.gradient(self.field / np.float32(spacing), axis=(1, 2, 3)))
        x, y, z = slopes + np.eye(3, dtype=np.float32)[..., None, None, None]
        determinant = sum(x[axis] * (y[axis - 2] * z[axis - 1] - y[axis - 1] * z[axis - 2]) for axis in range(3))
        return resized(np.maximum(determinant, 0), shape)


def fit_warp(volume: np.ndarray) -> Warp:
    """The warp that makes a bias-free scan look like the template, by the demons method (Thirion 1998).

    The target is the mix of the template's tissues that best explains the scan, so any contrast will do.
    """
    warp = Warp(np.zeros((3, 1, 1, 1), np.float32))
    for spacing, iterations, fluid, elastic in _LEVELS:
        maps, near, unmix = _anatomy(spacing)
        scan, warp = resized(volume, near.shape), Warp(resized(warp.field, near.shape))
        scan = scan / scan[near].std()
        needed = ndimage.binary_dilation(near)  # for the slopes; sampling the rest would double the time
        moved = np.zeros_like(scan)
        for _ in range(iterations):
            moved[needed] = _sample(scan, warp.voxels(scan.shape).reshape(3, -1).compress(needed.ravel(), axis=1))
            target = np.tensordot(unmix @ moved[near], maps, 1)
            slopes, error = np.array(np.gradient((moved + target) / 2)), (target - moved) * near
            step = spacing * error * slopes / (np.square(slopes).sum(axis=0) + np.square(error) + 0.02)
            warp = Warp(_smooth(warp.field + _smooth(step, fluid), elastic))
    return warp


def resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The last three axes on another MNI grid: averaged where it is coarser, and interpolated where it is finer."""
    for axis, length in enumerate(shape, start=values.ndim - 3):
        if values.shape[axis] != length:
            values = np.moveaxis(np.tensordot(values, _resizing(values.shape[axis], length), (axis, 0)), -1, axis)
    return np.ascontiguousarray(values)


@cache
def _resizing(old: int, new: int) -> np.ndarray:
    if new < old:
        return np.eye(old, dtype=np.float32).repeat(new, axis=1).reshape(old, new, old).mean(axis=2)
    return ndimage.zoom(np.eye(old, dtype=np.float32), (1, new / old), order=1, mode="nearest", grid_mode=True)


def _sample(volume: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(volume, voxels, np.float32, order=1, mode="nearest")


def _smooth(field: np.ndarray, sigma: float) -> np.ndarray:
    """As matrix products, which are several times faster than a filter."""
    identities = (np.eye(length, dtype=np.float32) for length in field.shape[1:])
    return transform_axes(field, [ndimage.gaussian_filter1d(each, sigma, axis=0, truncate=2.5) for each in identities])


@cache
def _anatomy(spacing: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The maps that explain a scan, where they are asked to, and the matrix from its values there to their mix."""
    brain, shape = template.brain(), template.mni_grid(spacing).shape
    below = template.mni_grid().axes()[2] < -15  # the vault has bone beside the brain, and the base has soft tissue
    maps = np.array([*template_tissues(), ~brain, ~brain & below], np.float32)
    near = ndimage.distance_transform_edt(~brain, sampling=2) <= _MARGIN
    maps, near = resized(maps, shape), resized(near.astype(np.float32), shape) > 0.75
    return maps, near, np.linalg.pinv(maps[:, near].T)
