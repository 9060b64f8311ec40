"""Stacking the frames of DICOM segmentations, which leave out their empty slices, into one volume."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerasmed.data.dicom import leniently
from kerasmed.data.dicom_series import LPS_TO_RAS
from kerasmed.data.formats.dicom_seg import Segment, Segmentation, read_planes
from kerasmed.data.formats.header import check_size
from kerasmed.errors import InputError
from kerasmed.imaging.geometry import Grid

_ON_GRID = 0.2  # of a voxel
_PARALLEL = 1e-2  # of a slice's spacing, for each voxel along it
_SAME_DEPTH = 0.01  # mm


@dataclass(frozen=True)
class Overlay:
    """Segments may overlap, so each voxel holds an index into `combinations`, of which the first is empty."""

    indices: np.ndarray
    affine: np.ndarray
    combinations: list[frozenset[Segment]]


def grid_of_frames(files: Sequence[Segmentation], image: Grid) -> Grid:
    """The least grid that holds every frame. Where the frames do not show their spacing, it is the image's."""
    frames = [frame for file in files for frame in file.frames]
    grids = np.array([frame.grid for frame in frames])
    positions = np.array([frame.position for frame in frames])
    across, down = grids[0, :3] * grids[0, 7], grids[0, 3:6] * grids[0, 6]
    if np.ptp(grids, axis=0).max() > 1e-3 or not np.cross(across, down).any():
        raise _no_volume(files, "differ in direction or pixel size")

    for step in _steps(files[0], np.cross(across, down), positions, image):
        axes = np.column_stack([across, down, step])
        places = np.linalg.solve(axes, (positions - positions[0]).T).T
        if np.abs(places - places.round()).max() < _ON_GRID:
            break
    else:
        raise _no_volume(files, "are not evenly spaced")

    sizes = np.array([(*file.shape, 1) for file in files for _ in file.frames])
    first, last = places.round().min(axis=0), (places.round() + sizes).max(axis=0)
    shape = tuple((last - first).astype(int).tolist())
    check_size(files[0].path, shape)
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes, positions[0] + axes @ first])
    return Grid(shape, LPS_TO_RAS @ affine)


@leniently()
def read_overlay(files: Sequence[Segmentation], image: Grid) -> Overlay:
    grid = grid_of_frames(files, image)
    to_voxels = np.linalg.inv(LPS_TO_RAS @ grid.affine)
    indices = np.zeros(grid.shape, np.uint16, order="F")
    index_of: dict[frozenset[Segment], int] = {frozenset(): 0}
    for file in files:
        painted = set()
        for frame, segment, plane in read_planes(file):
            x, y, z, _ = np.rint(to_voxels @ [*frame.position, 1]).astype(int).tolist()
            if (segment, x, y, z) in painted:
                raise InputError(
                    f'{file.path}: has "{segment.name}" twice on one slice, as for two times. Export one of them.'
                )
            painted.add((segment, x, y, z))

            window = indices[x : x + plane.shape[0], y : y + plane.shape[1], z]
            combinations = list(index_of)
            for index in np.unique(window[plane]):
                combination = combinations[index] | {segment}
                window[plane & (window == index)] = index_of.setdefault(combination, len(index_of))
    return Overlay(indices, grid.affine, list(index_of))


def _steps(file: Segmentation, normal: np.ndarray, positions: np.ndarray, image: Grid) -> list[np.ndarray]:
    """What may lead from one slice to the next, the likeliest first."""
    normal = normal / np.linalg.norm(normal)
    gaps = np.diff(np.sort(positions @ normal))
    gaps = gaps[gaps > _SAME_DEPTH]

    # The image's own step also has the slant of a tilted gantry.
    axes = (LPS_TO_RAS @ image.affine)[:3, :3].T
    *within, through = sorted(axes, key=lambda axis: abs(axis @ normal) / np.linalg.norm(axis))
    is_parallel = all(abs(axis @ normal) < _PARALLEL * np.linalg.norm(axis) for axis in within)
    images = [through] if is_parallel else []

    stated = [normal * file.slice_spacing] if file.slice_spacing else []
    others = [normal * length for length in (file.thickness, gaps.min() if len(gaps) else 0) if length]
    # Some programs state the slices' thickness as their spacing, which a single slice cannot contradict.
    return [*stated, *images, *others] if len(gaps) else [*images, *stated, *others]


def _no_volume(files: Sequence[Segmentation], reason: str) -> InputError:
    paths = " and ".join(str(file.path) for file in files)
    return InputError(f"{paths}: the frames {reason}, so they make no volume. Export one mask on its image's grid.")
