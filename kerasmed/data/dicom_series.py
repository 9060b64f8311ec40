"""Sorting DICOM files into series, and stacking a series' planes into a volume."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
from pydicom import Dataset

from kerasmed.data.dicom import NO_POSITION, File, Plane, header, leniently, read_file, scan_file
from kerasmed.errors import InputError

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
LEAST_CAPTURES = 8  # fewer screen captures are a report's pages, not a scan's slices


@dataclass(frozen=True)
class Stack:
    """A complete series: `frames[t][z]` is a plane."""

    frames: list[list[Plane]] = field(repr=False)
    affine: np.ndarray
    note: str = ""  # for the user

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.frames[0][0].shape, len(self.frames[0]), len(self.frames))

    @leniently()
    def read(self) -> np.ndarray:
        data = np.empty(self.shape, np.float32, order="F")
        places = sorted(
            (plane.file, plane.number, z, t) for t, f in enumerate(self.frames) for z, plane in enumerate(f)
        )
        for file, planes in groupby(places, key=lambda place: place[0]):
            # MONOCHROME1 only says how to display the values, so they are not inverted.
            pixels = read_file(file).pixel_array.reshape(-1, self.shape[1], self.shape[0])
            for _, number, z, t in planes:
                plane = self.frames[t][z]
                data[:, :, z, t] = pixels[number].T * plane.slope + plane.intercept
        return data


def find_series(paths: Iterable[Path]) -> list[tuple[Path, ...]]:
    """Sort files into series, leaving out all that is no slice: other files, reports, screen captures, masks."""
    found: dict[str, dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
    files = {path: scan_file(path) for path in paths}
    captures: Counter[str] = Counter()
    for file in files.values():
        captures[file.series] += file.captures
    for path, file in files.items():
        if file.planes or file.damage or file.unread or (file.captures and captures[file.series] >= LEAST_CAPTURES):
            found[file.series][path.parent].append(path)
    strays = found.pop("", {})
    series = []
    for folders in found.values():
        parts = list(folders.values())
        planes = [(plane.position, plane.time) for part in parts for path in part for plane in files[path].planes]
        # Folders that repeat each other's planes are copies; otherwise one series was spread over them.
        series += [[path for part in parts for path in part]] if len(set(planes)) == len(planes) else parts
    for folder, damaged in strays.items():
        # Too damaged to name their series, they may be the end slices of any that lies beside them.
        beside = [members for members in series if members[0].parent == folder]
        for members in beside:
            members += damaged
        if not beside:
            series.append(damaged)
    return [part for members in series for part in _by_reconstruction(members, files)]


def _by_reconstruction(paths: list[Path], files: Mapping[Path, File]) -> list[tuple[Path, ...]]:
    """Part the images that an anonymiser or a workstation has put under one series number."""
    groups = defaultdict(list)
    for path in paths:
        groups[files[path].reconstruction].append(path)
    unplaced = groups.pop("", [])
    places = [
        {(plane.position, plane.time) for path in group for plane in files[path].planes} for group in groups.values()
    ]
    if sum(map(len, places)) == len(set().union(*places)):  # together they are one image
        return [tuple(paths)]
    return [(*group, *unplaced) for group in groups.values()]


@leniently()
def stack_series(paths: Sequence[Path], name: Path) -> Stack:
    """Order a series' planes by position and time, from headers alone. Messages call the series `name`."""
    files = [scan_file(path) for path in paths]
    for path, file in zip(paths, files, strict=True):
        if file.damage:
            raise InputError(f"{path}: damaged DICOM file ({file.damage}). Export the series again.")
    if not any(file.planes for file in files):
        raise InputError(f"{name}: {files[0].unread or NO_POSITION}")
    for path, file in zip(paths, files, strict=True):
        if file.unread:
            raise InputError(f"{path}: {file.unread}")
    tags = header(paths[0])
    # A file that was saved twice counts once.
    planes = list({(p.position, p.time, p.instance): p for file in files for p in file.planes}.values())
    if len({plane.position for plane in planes}) < 2:
        raise InputError(f"{name}: a single slice, not a volume. Give the folder with the whole series.")
    grids = np.array([plane.grid for plane in planes])
    if np.ptp(grids, axis=0).max() > 0.01 or len({plane.shape for plane in planes}) > 1:
        raise InputError(f"{name}: its slices differ in size or direction, so they are not one volume.")
    across, down = grids[0, :3], grids[0, 3:6]
    depths = np.array([plane.position for plane in planes]) @ np.cross(across, down)
    order = np.argsort(depths)
    places = np.split(order, np.flatnonzero(np.diff(depths[order]) > 0.01) + 1)
    slices = [sorted((planes[i] for i in place), key=lambda plane: (plane.time, plane.instance)) for place in places]
    slices = _without_copies(slices, _is_static(tags), name)
    stated = int(tags.get("NumberOfSlices") or 0)
    # A head that was cut from a whole-body series keeps that series' count. A failed copy lacks only a few files.
    is_cropped = stated - len(slices) > max(2, stated / 10)
    _check_complete(slices, 0 if is_cropped else stated, name)
    note = f"{name} has {len(slices)} adjoining slices of the {stated} in its header, and is taken to be cropped."
    first, last = np.array(slices[0][0].position), np.array(slices[-1][0].position)
    affine = np.eye(4)
    # Stepping from position to position, not along the normal, keeps a tilted gantry's shear.
    affine[:3] = np.column_stack([across * grids[0, 7], down * grids[0, 6], (last - first) / (len(slices) - 1), first])
    frames = [list(frame) for frame in zip(*slices, strict=True)]
    return Stack(frames, LPS_TO_RAS @ affine, note if is_cropped else "")


def _is_static(tags: Dataset) -> bool:
    return tags.get("NumberOfTimeSlices") == 1 or any(
        kind in str(tags.get("SeriesType")) for kind in ("STATIC", "WHOLE")
    )


def _without_copies(slices: list[list[Plane]], is_static: bool, name: Path) -> list[list[Plane]]:
    """Drop the planes that were sent again under new identifiers. Others at one place and time are an error."""
    is_even = len({len(planes) for planes in slices}) == 1

    def are_rivals(one: Plane, other: Plane) -> bool:
        # Where no times are recorded, only their numbers tell frames apart.
        return one.time == other.time and (is_static or one.instance[:2] == other.instance[:2])

    has_rivals = any(are_rivals(*pair) for planes in slices for pair in pairwise(planes))
    middle = slices[len(slices) // 2]
    if is_even and not has_rivals and _distinct(middle) == middle:  # the usual case, which reads no more pixels
        return slices
    distinct = [_distinct(planes) for planes in slices]
    for planes in distinct:
        for one, other in pairwise(planes):
            if are_rivals(one, other):
                raise InputError(
                    f"{name}: {one.file.name} and {other.file.name} are duplicates in place and time, but differ in"
                    " their values. Export one reconstruction, once."
                )
    return distinct


def _distinct(planes: list[Plane]) -> list[Plane]:
    if len({plane.time for plane in planes}) == len(planes):
        return planes
    by_content: dict[tuple[object, ...], Plane] = {}
    for plane in planes:
        pixels = hashlib.sha256(read_file(plane.file).PixelData).digest()
        by_content.setdefault((plane.time, plane.number, plane.slope, plane.intercept, pixels), plane)
    return list(by_content.values())


def _check_complete(slices: list[list[Plane]], stated: int, name: Path) -> None:
    positions = np.array([planes[0].position for planes in slices])
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    counts = [len(planes) for planes in slices]
    even = np.linspace(positions[0], positions[-1], len(slices))
    if len(slices) < max(stated, 2):
        reason = f"it has {len(slices)} of {max(stated, 2)} slices"
    elif np.linalg.norm(positions - even, axis=1).max() > 0.1 * np.median(gaps):
        after = slices[gaps.argmax()][0].file.name
        reason = f"slices are {gaps.min():.3g} mm apart, but {gaps.max():.3g} mm after {after}"
    elif min(counts) < max(counts):
        reason = f"some positions have {max(counts)} frames and others {min(counts)}"
    else:
        return
    raise InputError(f"{name}: a slice is missing ({reason}). Export the whole series again.")
