"""The plan: what the network sees of a scan, derived from the training cases as nnU-Net derives it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kerasmed.data.pictures import is_picture
from kerasmed.errors import InputError
from kerasmed.tasks.segmentation.classes import Classes
from kerasmed.tasks.segmentation.settings import SegmentationSettings
from kerasmed.training.cache import Prepared

AXES = ("sagittal", "coronal", "axial")
THICK = 2.0  # slices this many times thicker than their pixels are wide are never cut across
PAPER_SIZE = 224
WINDOW_SIDES = (64, 128)  # unless the slices are smaller; larger structures are shrunk to fit
DEEPEST = 5


@dataclass(frozen=True)
class Plan:
    pictures: bool
    channels: int
    axis: int | None  # of RAS; None takes each scan's own thick slices
    spacing: float | None  # of a window's pixels; None resizes each whole slice to the window
    window: Sequence[int]
    depth: int  # how often the network halves the window
    neighbours: int
    thickness: float  # mm between neighbours
    limits: Sequence[Sequence[float] | None]  # each channel's fixed range; None standardises every window
    foreground: float  # the share of training windows that are put on a structure
    flips: bool  # whether training shows mirror images
    in_one_piece: Sequence[int]  # the classes of which only the largest part is kept

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (*self.window, 2 * self.neighbours + 1, self.channels)

    def describe(self, classes: Classes) -> dict[str, str]:
        unit = "pixels of the picture" if self.pictures else "mm"
        slicing = "as acquired" if self.axis is None else AXES[self.axis]
        around = f", each with {self.neighbours} on either side, {self.thickness:g} mm apart" * bool(self.neighbours)
        scalings = [f"from {pair[0]:g} to {pair[1]:g}" if pair else "standardised by window" for pair in self.limits]
        return {
            "classes": ", ".join(f"{v}: {name}" for v, name in zip(classes.values, classes.names, strict=True)),
            "slices": "pictures" if self.pictures else slicing + around,
            "window": f"{self.window[0]} × {self.window[1]} pixels, halved {self.depth} times",
            "spacing": f"{self.spacing:g} {unit}" if self.spacing else "each image is resized to the window",
            "intensities": f"{self.channels} channel{'s' * (self.channels > 1)}, {'; '.join(dict.fromkeys(scalings))}",
            "sampling": f"{self.foreground:.0%} of windows on a structure, the others anywhere",
            "largest part only": ", ".join(classes.names[index] for index in self.in_one_piece) or "no class",
        }


def slicing_order(spacing: np.ndarray, axis: int | None) -> list[int]:
    """The axes of a scan as (slices, rows, columns)."""
    if axis is None:
        axis = int(spacing.argmax()) if _is_thick(spacing) else 2
    return [axis, *(other for other in range(3) if other != axis)]


def make_plan(cases: Sequence[Prepared], classes: Classes, settings: SegmentationSettings) -> Plan:
    labelled = [case for case in cases if len(case["labels"])]
    if not labelled:
        raise InputError("No training mask holds a structure. Add cases, or change --split or --seed.")
    is_paper, pictures = settings.recipe == "paper", is_picture(cases[0].case.source.path)
    axis = AXES.index(settings.axis) if settings.axis and not pictures else _axis(cases)

    def in_millimetres(some: Sequence[Prepared], voxels: Sequence[ArrayLike]) -> np.ndarray:
        return np.array(
            [(c["spacing"] * v)[slicing_order(c["spacing"], axis)] for c, v in zip(some, voxels, strict=True)]
        )

    steps = np.median(in_millimetres(cases, [1] * len(cases)), axis=0)
    sides = in_millimetres(cases, [case["image"].shape[:3] for case in cases])
    extents = in_millimetres(labelled, [case["extent"] for case in labelled])
    spacing, window = _view(
        np.percentile(sides[:, 1:], 90, axis=0), extents[:, 1:], steps[1:].min(), pictures, settings
    )
    is_compact = (settings.preset or ("small" if is_paper else "compact")) == "compact"
    depth = int(np.clip(math.log2(window.min() / 4.5), 2, DEEPEST)) if is_compact else DEEPEST
    window = np.maximum(np.ceil(window / 2**depth - 0.01), 2 if is_compact else 3).astype(int) * 2**depth
    is_thin = steps[0] < THICK * (spacing or steps[1]) and np.median(sides[:, 0]) > 7 * steps[0]
    neighbours = 3 * int(is_thin and not is_paper) if settings.neighbours is None else settings.neighbours
    # About three windows in four should show a structure, and some do so by chance.
    seen = np.minimum(1, window * spacing / np.median(sides[:, 1:], axis=0)).prod() if spacing else 1
    by_chance = seen * extents[:, 0].sum() / sides[:, 0].sum()
    return Plan(
        pictures=pictures,
        channels=(channels := channels_of(cases)),
        axis=axis,
        spacing=spacing,
        window=window.tolist(),
        depth=depth,
        neighbours=0 if pictures else neighbours,
        thickness=_rounded(steps[0]),
        limits=[_limits(cases, channel, channels, pictures) for channel in range(channels)],
        foreground=0.0 if is_paper or by_chance >= 0.75 else round(float((0.75 - by_chance) / (1 - by_chance)), 2),
        flips=is_paper or settings.flips or (pictures and not _has_sides(labelled, classes)),
        in_one_piece=_in_one_piece(labelled, classes, settings),
    )


def channels_of(cases: Sequence[Prepared]) -> int:
    """Grey pictures may lie among colour ones; otherwise every case must have as many channels."""
    examples = {case["image"].shape[3]: case.case.source.path for case in cases}
    if len(examples) > 1 and not (set(examples) == {1, 3} and is_picture(examples[1])):
        counts = ", ".join(f"{path} has {count}" for count, path in examples.items())
        raise InputError(f"Every image must have the same number of channels or frames, but {counts}.")
    return max(examples)


def _axis(cases: Sequence[Prepared]) -> int | None:
    """Thick slices stay as acquired. Otherwise cut across the shortest side, so that a slice shows the most."""
    shape = np.median([case["image"].shape[:3] for case in cases], axis=0)
    if shape.min() > 1 and np.mean([_is_thick(case["spacing"]) for case in cases]) > 0.5:
        return None
    return 2 - int(shape[::-1].argmin())


def _view(
    sides: np.ndarray, extents: np.ndarray, step: float, pictures: bool, settings: SegmentationSettings
) -> tuple[float | None, np.ndarray]:
    """The spacing, and the sides of a window that holds nearly every case's structures whole."""
    least, most = WINDOW_SIDES
    if not settings.spacing and settings.recipe == "paper":
        return None, np.full(2, settings.size or PAPER_SIZE)
    if not settings.spacing and pictures:
        return None, sides / sides.max() * (settings.size or min(most, sides.max()))
    field = np.minimum(sides, max(least * step, 1.1 * np.percentile(extents.max(axis=1), 90)))
    if settings.spacing:
        side = settings.size or min(most, field.max() / settings.spacing)
        return settings.spacing, field / field.max() * side
    side = settings.size or min(most, field.max() / step)
    return _rounded(field.max() / side), field / field.max() * side


def _limits(cases: Sequence[Prepared], channel: int, channels: int, pictures: bool) -> list[float] | None:
    """Colours and Hounsfield units mean the same in every image; MRI and PET intensities do not."""
    if pictures:
        return [0, 255] if channels == 3 else None
    if not all(case["is_hounsfield"][channel] for case in cases):  # names and headers can be wrong
        return None
    low, high = np.percentile(np.concatenate([case["intensities"][:, channel] for case in cases]), [0.5, 99.5])
    margin = max(50, (high - low) / 4)  # what surrounds a structure must still differ from it
    return [round(low - margin), round(high + margin)]


def _in_one_piece(cases: Sequence[Prepared], classes: Classes, settings: SegmentationSettings) -> list[int]:
    if settings.largest_component == "on":
        return list(range(1, len(classes)))
    if settings.largest_component == "off" or settings.recipe == "paper":
        return []
    indices = np.concatenate([classes.indices(case["labels"]) for case in cases])
    whole = np.concatenate([case["in_one_piece"] for case in cases])
    return [int(index) for index in np.unique(indices) if whole[indices == index].mean() >= 0.95]


def _has_sides(cases: Sequence[Prepared], classes: Classes) -> bool:
    """Whether a class keeps to one side of the pictures, as a left lung does. A mirror image would mislabel it."""
    indices = np.concatenate([classes.indices(case["labels"]) for case in cases])
    centres = np.concatenate([(case["points"].mean(axis=1) + 0.5) / case["image"].shape[:3] for case in cases])
    for index in np.unique(indices):
        offsets = centres[indices == index] - 0.5
        if len(offsets) >= 3 and max((offsets > 0.05).mean(axis=0).max(), (offsets < -0.05).mean(axis=0).max()) >= 0.9:
            return True
    return False


def _is_thick(spacing: np.ndarray) -> bool:
    return bool(spacing.max() >= THICK * np.median(spacing))


def _rounded(millimetres: float) -> float:
    return float(f"{millimetres:.3g}")
