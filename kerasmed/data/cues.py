"""The cues that OpenFace tracks, and their channels under OpenFace 2's names."""

import re
from collections.abc import Collection
from typing import Literal

Cue = Literal["landmarks", "landmarks3d", "pose", "gaze", "action_units", "hog"]
Channels = dict[str, tuple[str, ...]]  # for each cue

POINTS = 68
_UNITS = (1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 23, 25, 26, 28, 45)
CHANNELS: Channels = {
    "landmarks": tuple(f"{axis}_{point}" for axis in "xy" for point in range(POINTS)),
    "landmarks3d": tuple(f"{axis}_{point}" for axis in "XYZ" for point in range(POINTS)),
    "pose": tuple(f"pose_{kind}{axis}" for kind in "TR" for axis in "xyz"),
    "gaze": (
        *(f"gaze_{eye}_{axis}" for eye in ("0", "1", "h0", "h1") for axis in "xyz"),
        *("gaze_angle_x", "gaze_angle_y"),
    ),
    "action_units": tuple(f"AU{unit:02d}_{kind}" for kind in "rc" for unit in _UNITS),
    "hog": tuple(f"hog_{index}" for index in range(12 * 12 * 31)),
}
LANDMARKS = ("landmarks", "landmarks3d")


def cues_among(columns: Collection[str]) -> Channels:
    """Each cue's channels that are there. Landmarks count only when whole."""
    found = {cue: tuple(name for name in names if name in columns) for cue, names in CHANNELS.items()}
    return {cue: names for cue, names in found.items() if names and (cue not in LANDMARKS or names == CHANNELS[cue])}


def standard_name(column: str, *, in_gaze_file: bool = False) -> str:
    """OpenFace 2's name for a column of DAIC-WOZ, whose gaze file calls the eyes what OpenFace 2 calls landmarks."""
    if in_gaze_file:
        return re.sub(r"^([xyz])_(h?[01])$", r"gaze_\2_\1", column)
    return re.sub(r"^([TR][xyz])$", r"pose_\1", re.sub(r"^([xyXYZ])(\d+)$", r"\1_\2", column))
