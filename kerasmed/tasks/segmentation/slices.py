"""A scan as the network sees it: slices at the plan's spacing, and windows on them."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from kerasmed.tasks.segmentation.plan import Plan, slicing_order


class Slices:
    """Resamples only what is asked for, so the image can stay on disk."""

    def __init__(self, image: np.ndarray, spacing: np.ndarray, plan: Plan) -> None:
        self.plan = plan
        self.order = slicing_order(spacing, plan.axis)
        self._image = image.transpose(*self.order, 3)
        thickness, *steps = spacing[self.order]
        self.own_shape = self._image.shape[1:3]
        sides = np.multiply(self.own_shape, steps) / plan.spacing if plan.spacing else plan.window
        self.shape = tuple(np.rint(sides).clip(1).astype(int).tolist())
        reach = np.arange(-plan.neighbours, plan.neighbours + 1) * plan.thickness
        self._offsets = np.rint(reach / thickness).astype(int)

    def __len__(self) -> int:
        return len(self._image)

    def image(self, index: int) -> np.ndarray:
        """(rows, columns, slices, channels): a slice among its neighbours. The outermost slices are repeated."""
        stack = np.moveaxis(self._image[(index + self._offsets).clip(0, len(self) - 1)], 0, 2)
        return np.broadcast_to(resize(stack, self.shape), (*self.shape, *self.plan.input_shape[2:]))

    def mask(self, mask: np.ndarray, index: int) -> np.ndarray:
        return resize_labels(mask.transpose(self.order)[index], self.shape)

    def locate(self, voxel: np.ndarray) -> tuple[int, np.ndarray]:
        """The slice that holds a voxel of the scan, and its place there."""
        index, *place = voxel[self.order]
        return int(index), (np.add(place, 0.5) * self.shape / self.own_shape).astype(int)


def resize(planes: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resize the first two axes linearly, averaging where they shrink by much. The outer edges stay in place."""
    if planes.shape[:2] == tuple(shape):
        return planes.astype(np.float32, copy=False)
    method = cv2.INTER_AREA if min(np.divide(planes.shape[:2], shape)) > 1.5 else cv2.INTER_LINEAR
    flat = np.moveaxis(planes.reshape(*planes.shape[:2], -1), 2, 0)
    resized = [
        cv2.resize(np.ascontiguousarray(p, np.float32), (shape[1], shape[0]), interpolation=method) for p in flat
    ]
    return np.stack(resized, axis=2).reshape(*shape, *planes.shape[2:])


def resize_labels(mask: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    if mask.shape == tuple(shape):
        return mask
    nearest = (((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(mask.shape, shape, strict=True))
    return mask[np.ix_(*nearest)]


def cut(plane: np.ndarray, corner: ArrayLike, size: ArrayLike) -> np.ndarray:
    """A window that may reach past the edges, which are then repeated."""
    (top, left), (bottom, right) = np.asarray(corner), np.add(corner, size)
    rows = plane[np.maximum(np.minimum(np.arange(top, bottom), len(plane) - 1), 0)]
    return rows.take(np.arange(left, right), axis=1, mode="clip")
