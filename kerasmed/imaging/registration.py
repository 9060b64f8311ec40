"""Affine registration of a head to MNI space, for any contrast.

A pose is scored by how well a linear mix of blurred tissue maps explains the voxels in and near the brain.
The mix is fitted anew for each pose, so negative PET, positive PET and MRI need no template of their own.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage, optimize
from scipy.spatial.transform import Rotation

from kerasmed.data.volume import Volume
from kerasmed.imaging import regions, template
from kerasmed.imaging.geometry import blur, canonical, coarsen

# A pose is a shift (mm), a rotation vector, three log scales and three shears. Only the last six are
# restrained; left free, they let a brain fit the wrong anatomy well.
_USUAL_SHAPE = np.array([np.log(0.93)] * 3 + [0] * 3)
_SHAPE_SPREAD = np.array([0.07] * 3 + [0.03] * 3)
_STEP_SIZES = np.array([60.0] * 3 + [1.0] * 9)
_BRAIN_CENTRE = np.array([0, -20, 10])
_PITCHES = np.radians([0, -25, 25])
_DEPTHS = (0, 40, -30, 80, 130, 190, 260)  # mm below the top of what is found: arms may be raised above the head
_CONVINCING = 0.78


@dataclass(frozen=True)
class _Level:
    spacing: float  # of the scan's voxels
    blur: float  # FWHM added to the scan
    stride: int  # between the template's 2 mm voxels
    restraint: float
    regional: bool  # whether each part of the grey matter has a brightness of its own


_COARSE = _Level(spacing=6, blur=10, stride=5, restraint=0.05, regional=False)
_MIDDLE = _Level(spacing=4, blur=6, stride=4, restraint=0.02, regional=True)
_FINE = _Level(spacing=2, blur=5, stride=3, restraint=0.015, regional=True)


@dataclass(frozen=True)
class Registration:
    transform: np.ndarray  # from MNI millimetres to the scan's
    quality: float  # the share of the variance in and near the brain that the template explains
    coverage: float  # the share of the brain that lies in the scan

    @property
    def scales(self) -> np.ndarray:
        return np.linalg.norm(self.transform[:3, :3], axis=0)


def register(volume: Volume) -> Registration:
    """Find the brain in a scan. Any axis order and position will do, and a tilt of up to about 45°."""
    volume = coarsen(canonical(volume), _FINE.spacing)
    coarse, middle = (_Fit(volume, level) for level in (_COARSE, _MIDDLE))
    centre, tried = _head_centre(coarse.volume), []
    for depth in _DEPTHS:
        starts = [np.r_[centre - [0, 0, depth], pitch, 0, 0, _USUAL_SHAPE] for pitch in _PITCHES]
        tried.append(middle.refine(max(map(coarse.refine, starts), key=lambda fit: fit[0])[1]))
        if tried[-1][0] > _CONVINCING:
            break
    fine = _Fit(volume, _FINE)
    quality, pose = fine.refine(max(tried, key=lambda fit: fit[0])[1])
    return Registration(_matrix(pose), quality, float(fine.sees(pose)[fine.in_brain].mean()))


def _matrix(pose: np.ndarray) -> np.ndarray:
    """The 4 × 4 transform of a pose, or of each in a stack."""
    shears = pose[..., 9:][..., [[0, 0, 1], [0, 0, 2], [1, 2, 0]]]
    shape = np.where(np.eye(3), np.exp(pose[..., None, 6:9].clip(-1, 1)), shears)
    matrix = np.tile(np.eye(4), (*pose.shape[:-1], 1, 1))
    matrix[..., :3, :3] = linear = Rotation.from_rotvec(pose[..., 3:6]).as_matrix() @ shape
    matrix[..., :3, 3] = pose[..., :3] - linear @ _BRAIN_CENTRE
    return matrix


def _head_centre(volume: Volume) -> np.ndarray:
    """The middle of the top 135 mm of the largest object, which a neck or a body does not move."""
    data = volume.data
    labels, count = ndimage.label(data > 0.4 * data[data >= data.mean(dtype=float)].mean())
    if not count:
        return apply_affine(volume.affine, np.array(data.shape) / 2)
    points = apply_affine(volume.affine, np.argwhere(labels == 1 + np.bincount(labels[labels > 0] - 1).argmax()))
    return points[points[:, 2] > points[:, 2].max() - 135].mean(axis=0)


@cache
def _anatomy(level: _Level) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points in and near the brain, the maps' values there, and which points are inside."""
    grid, brain, grey = template.mni_grid(), template.brain(), template.tissue("gm")
    outside = ndimage.distance_transform_edt(~brain, sampling=2)
    maps = [brain, grey, template.tissue("wm")]
    if level.regional:
        parts = regions.territories()
        below = grid.axes()[2] < -15  # the vault has bone beside the brain, and the base has soft tissue
        maps += [grey * parts[name] for name in ("cerebellum", "brainstem", "deep", *regions.READ_REGIONS)]
        maps += [outside > 8, ~brain & below]
    chosen = np.zeros(grid.shape, bool)
    chosen[(slice(level.stride // 2, None, level.stride),) * 3] = True
    chosen &= outside <= (6 if level.regional else 10)
    fwhm = np.hypot(level.blur, 5)
    values = [blur(Volume(each.astype(np.float32), grid.affine), fwhm).data[chosen] for each in maps]
    points = apply_affine(grid.affine, np.argwhere(chosen))
    return np.c_[points, np.ones(len(points))], np.c_[np.ones(len(points)), *values], brain[chosen]


class _Fit:
    """A scan at one level of detail."""

    def __init__(self, volume: Volume, level: _Level) -> None:
        self.level = level
        self.volume = blur(coarsen(volume, level.spacing), level.blur)
        self.points, self.maps, self.in_brain = _anatomy(level)
        self.to_voxels = np.linalg.inv(self.volume.affine)[:3]

    def sees(self, pose: np.ndarray) -> np.ndarray:
        voxels = self.points @ (self.to_voxels @ _matrix(pose)).T
        return ((voxels > -0.5) & (voxels < np.array(self.volume.data.shape) - 0.5)).all(axis=1)

    def refine(self, start: np.ndarray) -> tuple[float, np.ndarray]:
        """The nearest best pose, after the share of variance that it explains."""
        seen = self.sees(start)
        if seen.mean() < 0.4:
            return 0.0, start
        points, basis = self.points[seen], np.linalg.qr(self.maps[seen])[0]

        def sample(voxels: np.ndarray) -> np.ndarray:
            return ndimage.map_coordinates(self.volume.data, voxels, output=float, order=1, mode="nearest")

        def voxels_at(pose: np.ndarray) -> np.ndarray:
            return self.to_voxels @ _matrix(pose) @ points.T

        ceiling = 1.2 * np.percentile(sample(voxels_at(start)), 98)  # so that a hot spot cannot pull the fit
        if np.ptp(sample(voxels_at(start)).clip(max=ceiling)) <= 1e-5 * abs(ceiling):
            return 0.0, start
        restraint = self.level.restraint / _SHAPE_SPREAD

        def standardised(values: np.ndarray) -> tuple[np.ndarray, float]:
            centred = values - values.mean()
            length = float(np.linalg.norm(centred))
            return (centred / length, length) if length else (np.resize([1.0, -1.0], len(values)), np.inf)

        def residuals(pose: np.ndarray) -> np.ndarray:
            unit, _ = standardised(sample(voxels_at(pose)).clip(max=ceiling))
            return np.r_[unit - basis @ (basis.T @ unit), restraint * (pose[6:] - _USUAL_SHAPE)]

        def jacobian(pose: np.ndarray) -> np.ndarray:
            voxels = voxels_at(pose)
            values = sample(voxels)
            slopes = np.array([sample(voxels + step) - sample(voxels - step) for step in np.eye(3)[..., None] / 2])
            moves = self.to_voxels @ (_matrix(pose + np.eye(12) * 1e-5) - _matrix(pose)) / 1e-5
            by_entry = (slopes[:, None] * (points.T * (values < ceiling))).reshape(12, -1)
            changes = (np.reshape(moves, (12, 12)) @ by_entry).T
            unit, length = standardised(values.clip(max=ceiling))
            changes = (changes - np.outer(unit, unit @ changes)) / length
            return np.r_[changes - basis @ (basis.T @ changes), np.c_[np.zeros((6, 6)), np.diag(restraint)]]

        found = optimize.least_squares(
            residuals, start, jacobian, method="lm", x_scale=_STEP_SIZES, ftol=2e-4, max_nfev=30
        )
        return max(0.0, 1 - float(np.square(found.fun[:-6]).sum())), found.x
