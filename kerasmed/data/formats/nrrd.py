"""NRRD, with the names that 3D Slicer gives a mask's segments."""

from pathlib import Path

import nrrd
import numpy as np

from kerasmed.data.formats.header import MILLIMETRES, Header
from kerasmed.errors import InputError


def read_header(path: Path) -> Header:
    fields = nrrd.read_header(str(path))
    space = fields.get("space", "")
    letters = "".join(word[0] for word in space.split("-")).upper() if "-" in space else space.upper()
    if letters[:3] not in ("RAS", "LAS", "LPS") or "space directions" not in fields:
        raise InputError(
            f"{path}: its header has no anatomical space, so left and right are unknown. Save it as NIfTI."
        )
    directions = np.asarray(fields["space directions"], float)
    axes = np.argsort(np.isnan(directions).any(axis=1), kind="stable")  # frames have no direction, and go last
    signs = np.array([1.0 if letter in "RAS" else -1.0 for letter in letters[:3]])
    scale = signs * [MILLIMETRES.get(unit, 1.0) for unit in fields.get("space units", ["mm"] * 3)[:3]]
    affine = np.eye(4)
    affine[:3] = (np.vstack([directions[axes[:3], :3], fields.get("space origin", np.zeros(3))[:3]]) * scale).T
    shape = tuple(int(size) for size in fields["sizes"][axes])
    # A file from before 3D Slicer 4.11 states no value: each of its segments is a frame of zeros and ones.
    segments = {
        int(fields.get(key.replace("_Name", "_LabelValue"), 1)): str(name)
        for key, name in fields.items()
        if key.startswith("Segment") and key.endswith("_Name")
    }

    def load() -> np.ndarray:
        return nrrd.read(str(path))[0].transpose(axes).astype(np.float32)

    return Header(shape, affine, load, segments=segments)


def data_files(path: Path) -> list[Path]:
    fields = nrrd.read_header(str(path))
    return [path.parent / fields.get("data file", fields.get("datafile"))]
