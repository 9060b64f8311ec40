"""Simulated interviews in DAIC-WOZ's layout. The label shows only in the tempo of movement.

Each source of movement is scaled to a size that is drawn without regard to the label, so no channel's mean or
spread tells of it. Face shape, seating and expressiveness differ far more between people than the tempo does.
"""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import ndimage, special
from scipy.spatial.transform import Rotation

from kerasmed.data.cues import CHANNELS, POINTS
from kerasmed.data.screening import CUT_OFF, SPLIT_TABLES
from kerasmed.progress import track

RATE = 30
POSITIVE_SHARE = 0.3
SLOWING = 0.45  # how much slower the depressed move, in logarithms
OWN_TEMPO = 0.17  # the spread between people, drawn apart for head and face
_SPLITS = {"train": 107, "validation": 35, "test": 47}
_UNITS = [f"AU{unit:02d}_r" for unit in (1, 2, 4, 5, 6, 9, 10, 12, 14, 15, 17, 20, 25, 26)]
_UNITS += [f"AU{unit:02d}_c" for unit in (4, 12, 15, 23, 28, 45)]
_FILES = {  # each cue's file, columns and decimal places
    "landmarks": ("features", [name.replace("_", "") for name in CHANNELS["landmarks"]], 1),
    "landmarks3d": ("features3D", [name.replace("_", "") for name in CHANNELS["landmarks3d"]], 1),
    "pose": ("pose", ["Tx", "Ty", "Tz", "Rx", "Ry", "Rz"], 3),
    "gaze": ("gaze", [f"{axis}_{eye}" for eye in ("0", "1", "h0", "h1") for axis in "xyz"], 3),
    "action_units": ("AUs", _UNITS, 2),
}

Person = Callable[[bool, int, np.random.Generator], dict[str, np.ndarray]]  # as `simulate_tracks`


def write_cohort(
    folder: Path,
    people: int,
    *,
    frames: int = 5000,
    cues: Collection[str] = ("landmarks", "pose", "gaze", "action_units"),
    seed: int = 0,
    person: Person | None = None,
) -> None:
    """Write a folder for each interview, and the three split tables in DAIC-WOZ's proportions."""
    rng = np.random.default_rng(seed)
    positive = np.diff(np.floor(np.arange(people + 1) * POSITIVE_SHARE + 0.5)) > 0  # evenly, through every split
    table = pd.DataFrame(
        {
            "Participant_ID": 300 + rng.permutation(people),
            "PHQ8_Binary": positive.astype(int),
            "PHQ8_Score": np.where(positive, rng.integers(CUT_OFF, 24, people), rng.integers(0, CUT_OFF, people)),
            "Gender": rng.choice(["F", "M"], people),
        }
    )
    ends = np.round(np.cumsum([0, *_SPLITS.values()]) * people / sum(_SPLITS.values())).astype(int)
    for split, start, end in zip(_SPLITS, ends, ends[1:], strict=False):
        table[start:end].sort_values("Participant_ID").to_csv(folder / SPLIT_TABLES[split], index=False)
    jobs = [
        delayed(_write_interview)(folder, name, person or simulate_tracks, slow, frames, cues, own)
        for name, slow, own in zip(table["Participant_ID"], positive, rng.spawn(people), strict=True)
    ]
    list(track(Parallel(n_jobs=-1, return_as="generator")(jobs), "Simulating", people))


def schematic_face() -> np.ndarray:
    """The 68 points of a face at rest, as (points, 3) in millimetres: x across, y down, z away from the camera."""

    def arc(centre: Sequence[float], radii: Sequence[float], start: float, end: float, count: int) -> np.ndarray:
        angles = np.radians(np.linspace(start, end, count))
        return np.add(centre, np.multiply(radii, np.c_[np.cos(angles), np.sin(angles)]))

    jaw = arc((0, -28), (72, 104), 180, 0, 17)
    brows = [arc((side * 35, -42), (27, 14), 200, 340, 5) for side in (-1, 1)]
    nose = [np.c_[np.zeros(4), np.linspace(-34, 0, 4)], arc((0, 8), (15, 5), 160, 20, 5)]
    eyes = [arc((side * 32, -32), (13, 5), 180, 480, 6) for side in (-1, 1)]
    lips = [arc((0, 36), (26, 11), 180, 510, 12), arc((0, 36), (20, 2), 180, 495, 8)]
    x, y = np.concatenate([jaw, *brows, *nose, *eyes, *lips]).T
    return np.c_[x, y, x**2 / 75 + y**2 / 400 - 22 * np.exp(-(x**2 + y**2) / 400) - 10]


def simulate_tracks(slow: bool, frames: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """One person's cues but HOG, each as (frames, channels) in DAIC-WOZ's order."""
    head_time, face_time = 0.22 * RATE * np.exp(SLOWING * slow + rng.normal(0, OWN_TEMPO, 2))

    def movement(count: int, time: float) -> np.ndarray:
        values = ndimage.gaussian_filter1d(rng.standard_normal((frames, count)), time, axis=0, mode="wrap")
        return (
            (values - values.mean(axis=0)) / values.std(axis=0) * rng.lognormal(0, 0.2, count) * rng.lognormal(0, 0.2)
        )

    seat = rng.normal([0, 20, 600, 0, 0, 0], [60, 40, 80, 0.12, 0.12, 0.05])
    pose = seat + movement(6, head_time) * [8, 5, 10, 0.06, 0.08, 0.04]
    expression = movement(4, face_time)
    face = schematic_face() * rng.normal(1, 0.06, 3) + rng.normal(0, 1.5, (POINTS, 3))
    turns = Rotation.from_euler("xyz", pose[:, 3:]).as_matrix()
    points = (face + np.tensordot(expression, _expressions(), 1)) @ turns.transpose(0, 2, 1) + pose[:, None, :3]
    looks = np.c_[rng.normal(0, 0.1, 2) + 0.1 * movement(2, head_time), -np.ones(frames)]
    looks /= np.linalg.norm(looks, axis=1, keepdims=True)
    units = expression @ np.cos(np.outer(np.arange(1, 5), np.arange(len(_UNITS)))) + rng.normal(-1, 0.7, len(_UNITS))
    tracks = {
        "landmarks": (600 * points[..., :2] / points[..., 2:] + [320, 240], 0.3),
        "landmarks3d": (points, 0.3),
        "pose": (pose, np.array([0.5, 0.5, 1, 0.004, 0.004, 0.002])),
        "gaze": (np.c_[np.tile(np.einsum("tij,tj->ti", turns, looks), 2), looks, looks], 0.02),
        "action_units": (5 * special.expit(units), 0.1),
    }
    noisy = {cue: values + noise * rng.standard_normal(values.shape) for cue, (values, noise) in tracks.items()}
    noisy["action_units"] = np.c_[noisy["action_units"][:, :14].clip(0, 5), noisy["action_units"][:, 14:] > 2]
    return {cue: np.moveaxis(values, 1, -1).reshape(frames, -1).astype(np.float32) for cue, values in noisy.items()}


def _expressions() -> np.ndarray:
    """How the points move in a smile, a raised brow, an open mouth and narrowed eyes."""
    face, moves = schematic_face(), np.zeros((4, POINTS, 3))
    moves[0, 48:, 0], moves[0, 48:, 1] = 0.1 * face[48:, 0], -((face[48:, 0] / 20) ** 2)
    moves[1, 17:27, 1] = -2
    moves[2, [*range(5, 12), *range(55, 60), 65, 66, 67], 1] = 2
    moves[3, 36:48, 1] = -0.2 * (face[36:48, 1] + 32)
    return moves


def _write_interview(
    folder: Path, name: int, person: Person, slow: bool, frames: int, cues: Collection[str], rng: np.random.Generator
) -> None:
    tracks = person(slow, frames, rng)
    lost = ndimage.maximum_filter1d(rng.random(frames) < 0.001, 15)
    keys = np.c_[np.arange(1, frames + 1), np.arange(frames) / RATE, np.where(lost, 0.1, 0.97), ~lost]
    (folder := folder / f"{name}_P").mkdir()
    for cue in cues:
        ending, columns, places = _FILES[cue]
        values = np.where(lost[:, None], np.nan if cue == "pose" else 0, tracks[cue])
        row = ", ".join(["%d, %.4f, %.2f, %d", *[f"%.{places}f"] * len(columns)]) + "\n"
        rows = (row * frames % tuple(np.c_[keys, values].ravel().tolist())).replace("nan", "-1.#IND")
        header = ", ".join(["frame", "timestamp", "confidence", "success", *columns])
        (folder / f"{name}_CLNF_{ending}.txt").write_text(f"{header}\n{rows}", encoding="utf-8")
