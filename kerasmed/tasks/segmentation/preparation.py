"""One case as arrays, with the few facts about it that a plan is made from. Nothing here depends on the plan."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerasmed.data.cases import Case
from kerasmed.data.images import read_image
from kerasmed.data.masks import legend_of, read_mask
from kerasmed.data.pictures import is_picture
from kerasmed.data.segment_names import Numbering
from kerasmed.digests import identify
from kerasmed.errors import InputError
from kerasmed.imaging.components import largest_component
from kerasmed.tasks.segmentation.signs import signs_of
from kerasmed.training.store import Arrays

MOST_CLASSES = 255
POINTS = 200  # of each class


@dataclass(frozen=True)
class SegmentationPreparation:
    numbering: Numbering = field(default_factory=dict)  # of the segments in DICOM segmentations
    version: int = 2

    def __call__(self, case: Case) -> Arrays:
        image = read_image(case.sources)
        arrays: dict[str, Any] = {
            "image": np.asfortranarray(image.data),  # so that an axial slice is one stretch of the file
            **identify(image.data),
            "spacing": image.spacing,
            "voxel_ml": abs(np.linalg.det(image.affine[:3, :3])) / 1000,
        }
        if not np.ptp(image.data, axis=(0, 1, 2)).any():
            return arrays | {"problem": "the image is blank."}
        if is_picture(case.source.path):
            arrays["is_grey"] = (image.data == image.data[..., :1]).all()
        else:
            arrays |= signs_of(image.data, image.spacing)
        if case.mask is None:
            return arrays
        mask = read_mask(case.mask, case.source, self.numbering)
        labels = np.unique(mask[mask > 0])
        if len(labels) > MOST_CLASSES:
            raise InputError(f"{case.mask.path}: holds {len(labels)} different values. Is it an image, not a mask?")
        legend = legend_of(case.mask, labels, self.numbering)
        arrays["legend"] = [(str(label), name) for label, name in legend.items()]
        arrays["surrounding"] = _surrounding(mask)
        return arrays | _fingerprint(image.data, mask, labels)


def _surrounding(mask: np.ndarray) -> int:
    """The value of nearly all of the mask's edge, or -1 if there is none."""
    faces = [mask.take([0, -1], axis).ravel() for axis in range(3) if mask.shape[axis] > 1]
    values, counts = np.unique(np.concatenate(faces or [mask.ravel()]), return_counts=True)
    return int(values[counts.argmax()]) if counts.max() >= 0.95 * counts.sum() else -1


def _fingerprint(image: np.ndarray, mask: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    points, in_one_piece = np.zeros((len(labels), POINTS, 3), int), np.zeros(len(labels), bool)
    for index, label in enumerate(labels):
        structure = mask == label
        points[index] = rng.choice(np.argwhere(structure), POINTS)
        in_one_piece[index] = largest_component(structure).sum() >= 0.95 * structure.sum()
    spans = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    return {
        "mask": np.asfortranarray(mask),
        "labels": labels,
        "points": points,
        "intensities": image[tuple(points.reshape(-1, 3).T)],
        "in_one_piece": in_one_piece,
        "extent": [np.ptp(span) + 1 if len(span) else 0 for span in spans],
    }
