"""Reading a mask onto its image, and writing one back on the image's own grid."""

from itertools import product
from pathlib import Path

import numpy as np
from nibabel import orientations
from nibabel.affines import apply_affine
from scipy import ndimage

from kerasmed.data.cases import Source
from kerasmed.data.images import grid_of
from kerasmed.data.pictures import is_picture, read_picture_mask, write_picture_mask
from kerasmed.data.volume import Volume
from kerasmed.data.volumes import read_volume, write_volume
from kerasmed.errors import InputError
from kerasmed.imaging.geometry import Grid, canonical

ROUNDING = 0.01  # how far from a whole number a label may be stored


def check_mask(mask: Source, image: Source) -> None:
    """Raise InputError unless the headers put the mask on the image: on all of it, a part of it, or around it."""
    own, target = grid_of(mask), grid_of(image)
    if is_picture(mask.path) or is_picture(image.path):
        lies_on = is_picture(mask.path) == is_picture(image.path) and own.shape == target.shape
    else:
        lies_on = _is_inside(_corners(own), own, target) or _is_inside(_corners(target), target, own)
    if not lies_on:
        raise InputError(
            f"{mask.path} ({_describe(own, mask)}) does not lie on {image.path} ({_describe(target, image)}). "
            "Check that they belong together, and save the mask with the image's geometry."
        )


def read_mask(mask: Source, image: Source) -> np.ndarray:
    """Whole-number labels on the image's voxels, in the axis order nearest to RAS, as `read_image` gives them."""
    check_mask(mask, image)
    if is_picture(mask.path):
        return _labels(read_picture_mask(mask.path)[..., None], mask.path)
    stored, grid = read_volume(mask), grid_of(image)
    if stored.data.ndim > 3:
        raise InputError(f"{mask.path}: holds {stored.data.shape[3]} frames. Merge them into one volume of labels.")
    labels = _labels(stored.data, mask.path)
    to_mask = np.linalg.solve(stored.affine, grid.affine)
    aligned = ndimage.affine_transform(labels, to_mask, output_shape=grid.shape, order=0, mode="grid-constant")
    lost = np.setdiff1d(labels[labels > 0], aligned[aligned > 0])
    if len(lost) or not _is_inside(np.argwhere(labels), Grid.of(stored), grid):
        fate = f"label {lost[0]} vanishes" if len(lost) else "part of it falls outside"
        raise InputError(f"{mask.path}: {fate} on the grid of {image.path}. Check that they belong together.")
    return canonical(Volume(aligned, grid.affine)).data


def mask_suffix(image: Source) -> str:
    return ".png" if is_picture(image.path) else ".nii.gz"


def write_mask(path: Path, labels: np.ndarray, image: Source) -> None:
    """Write what lies on `read_image`'s voxels in the image's own axis order, so that it overlays in any viewer."""
    if is_picture(image.path):
        write_picture_mask(path, labels[..., 0])
        return
    back = orientations.ornt_transform(
        orientations.axcodes2ornt("RAS"), orientations.io_orientation(grid_of(image).affine)
    )
    write_volume(path, orientations.apply_orientation(labels, back), image)


def _labels(values: np.ndarray, path: Path) -> np.ndarray:
    labels = np.rint(values)
    wrong = values[(np.abs(values - labels) > ROUNDING) | (labels < 0) | (labels >= 2**31)]
    if len(wrong):
        raise InputError(
            f"{path}: holds the value {wrong[0]:g}, but labels are whole numbers from 0. "
            "Threshold a probability map, and resample masks by nearest neighbour."
        )
    return labels.astype(np.min_scalar_type(int(labels.max())))


def _corners(grid: Grid) -> np.ndarray:
    return np.array(list(product(*((0, side - 1) for side in grid.shape))))


def _is_inside(voxels: np.ndarray, own: Grid, other: Grid) -> bool:
    there = apply_affine(np.linalg.solve(other.affine, own.affine), voxels)
    return bool(((there >= -0.501) & (there <= np.array(other.shape) - 0.499)).all())


def _describe(grid: Grid, source: Source) -> str:
    if is_picture(source.path):
        return f"{grid.shape[1]} × {grid.shape[0]} pixels"
    centre = ", ".join(f"{mm:.1f}" for mm in apply_affine(grid.affine, (np.array(grid.shape) - 1) / 2))
    return f"{' × '.join(map(str, grid.shape))} voxels around {centre} mm"
