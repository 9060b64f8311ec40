"""From a model of windows to the mask of a whole scan. Training's evaluation and `kerasmed predict` share this."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from kerasmed.imaging.components import largest_component
from kerasmed.serving.predictor import Model
from kerasmed.tasks.segmentation.plan import Plan
from kerasmed.tasks.segmentation.slices import Slices, cut, resize
from kerasmed.training.store import Arrays

PIXELS_A_CALL = 2**18


def corners(slices: Slices) -> list[tuple[int, ...]]:
    """Where a slice's windows start: overlapping by half or more, or centred if one is enough."""
    starts = [
        np.linspace(0, side - size, math.ceil(2 * (side - size) / size) + 1).round().astype(int).tolist()
        if side > size
        else [(side - size) // 2]
        for side, size in zip(slices.shape, slices.plan.window, strict=True)
    ]
    return list(product(*starts))


def windows(slices: Slices, index: int) -> np.ndarray:
    plane = slices.image(index)
    return np.stack([cut(plane, corner, slices.plan.window) for corner in corners(slices)])


def segment(scan: Arrays, plan: Plan, model: Model, classes: int, *, flips: bool = False) -> np.ndarray:
    """Each voxel's class, counted from 0, on the grid of the scan's "image"."""
    slices = Slices(scan["image"], scan["spacing"], plan)
    mask = np.empty((len(slices), *slices.own_shape), np.uint8)
    for index, shares in enumerate(_by_slice(slices, model, classes, flips)):
        mask[index] = resize(_blend(shares, slices), slices.own_shape).argmax(axis=2)
    for index in plan.in_one_piece:
        structure = mask == index
        mask[structure & ~largest_component(structure)] = 0
    return mask.transpose(np.argsort(slices.order))


def _by_slice(slices: Slices, model: Model, classes: int, flips: bool) -> Iterator[np.ndarray]:
    """The probabilities of each slice's windows, asked for in calls of a bounded size."""
    a_call = max(1, PIXELS_A_CALL // math.prod(slices.plan.window))
    together = max(1, a_call // len(corners(slices)))
    for start in range(0, len(slices), together):
        indices = range(start, min(start + together, len(slices)))
        images = np.concatenate([windows(slices, index) for index in indices])
        shares = np.zeros((*images.shape[:3], classes), np.float32)
        shares[..., 0] = 1  # a blank window is background
        shown = np.flatnonzero(np.ptp(images, axis=(1, 2, 3)).any(axis=1))
        for first in range(0, len(shown), a_call):
            rows = shown[first : first + a_call]
            views = [
                np.flip(model({"image": np.flip(images[rows], axes)})["probabilities"], axes)
                for axes in ([(), (1,), (2,), (1, 2)] if flips else [()])
            ]
            shares[rows] = np.mean(views, axis=0)
        yield from np.split(shares, len(indices))


def _blend(shares: np.ndarray, slices: Slices) -> np.ndarray:
    """Join a slice's windows, trusting each most at its centre."""
    rows, columns = slices.plan.window
    weight = np.outer(*(np.exp(-4 * np.linspace(-1, 1, side) ** 2) for side in (rows, columns)))[..., None]
    shape = np.maximum(slices.shape, slices.plan.window)
    total = np.zeros((*shape, shares.shape[3]), np.float32)
    places = np.array(corners(slices))
    for (top, left), window in zip(places.clip(0), shares, strict=True):
        total[top : top + rows, left : left + columns] += weight * window
    total = cut(total, -places[0], slices.shape)
    return total / total.sum(axis=2, keepdims=True)
