"""Reading one recording's per-frame tracks, from OpenFace 2 or DAIC-WOZ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kerasmed.data.cases import Source
from kerasmed.data.cues import CHANNELS, Channels, cues_among, standard_name
from kerasmed.data.recordings import daic_cue, is_hog
from kerasmed.errors import InputError, naming

MAX_BYTES = 4 * 2**30
MAX_FRAMES = 250_000
CREDIBLE_RATES = (4, 250)  # frames a second
_MAX_LINE = 2**16
_RIVAL = 0.8  # a second face with this share of the first's frames may as well be the subject
_KEYS = ("frame", "face_id", "timestamp", "confidence", "success")
_NOT_NUMBERS = ["-nan(ind)", "nan(ind)", "-1.#IND", "1.#IND", "-1.#INF", "1.#INF", "-1.#QNAN", "1.#QNAN"]
_HOG_FRAME = np.dtype([("shape", "<i4", 3), ("valid", "<f4"), ("values", "<f4", len(CHANNELS["hog"]))])


@dataclass(frozen=True)
class Tracks:
    """One face, with a row for each frame as it was recorded, failed frames included."""

    times: np.ndarray  # in seconds, rising
    rate: float  # frames a second
    confidence: np.ndarray  # 0 where tracking failed
    cues: Mapping[str, np.ndarray]  # (frames, channels)
    channels: Mapping[str, Sequence[str]]  # the names of each cue's
    notes: Sequence[str]


def read_channels(source: Source) -> Channels:
    """The cues that a recording has, from its headers alone."""
    source.require_readable()
    return cues_among({name for file in source.files for name in _header(file)[0]})


def require_channels(source: Source, wanted: Mapping[str, Sequence[str]]) -> None:
    found = read_channels(source)
    for cue, names in wanted.items():
        if cue not in found:
            raise InputError(f"{source.path}: has no {cue}. Its cues are: {', '.join(found) or 'none'} (see --cues).")
        if missing := [name for name in names if name not in found[cue]]:
            raise InputError(f"{source.path}: its {cue} lacks the columns {', '.join(missing)}.")


def read_tracks(
    source: Source, channels: Mapping[str, Sequence[str]], *, fps: float | None = None, face: int | None = None
) -> Tracks:
    """`fps` is used where the timestamps are not credible, and `face` where there are several."""
    require_channels(source, channels)
    wanted = {name for names in channels.values() for name in names}
    notes: list[str] = []
    tables = [_read_table(file, wanted, notes) for file in source.files if not is_hog(file)]
    hogs = [_read_hog(file) for file in source.files if is_hog(file) and "hog" in channels]
    if not tables:
        raise InputError(f"{source.path}: HOG has no timestamps, so keep the pose or another text file beside it.")
    lengths = [len(each) for each in (*tables, *hogs)]
    count = min(lengths)
    if max(lengths) - count > 1 + 0.01 * count:
        listed = ", ".join(map(str, lengths))
        raise InputError(f"{source.path}: its files differ in length ({listed} frames). Copy or unpack them again.")
    tables = [table[:count] for table in tables]
    trust = [table.get("confidence", 1) * (table.get("success", 1) == 1) * np.ones(count) for table in tables]
    confidence = np.nan_to_num(np.min([*trust, *(hog["valid"][:count] > 0 for hog in hogs)], axis=0))
    rows = _rows_of_face(source, tables[0], confidence, face, notes)
    cues = {
        cue: next(table for table in tables if names[0] in table)[list(names)].to_numpy(np.float32)[rows]
        for cue, names in channels.items()
        if cue != "hog"
    }
    if hogs:
        cues["hog"] = hogs[0]["values"][:count][rows]
    return Tracks(*_timing(source, tables[0].iloc[rows], fps), confidence[rows], cues, channels, notes)


def _header(file: Path) -> tuple[Sequence[str], str]:
    """The columns' standard names, and the separator."""
    with naming(file):
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file}: past the limit of {MAX_BYTES >> 30} GB for a recording. Split it into parts.")
        if is_hog(file):
            return CHANNELS["hog"], ""
        with file.open(encoding="utf-8-sig") as lines:
            line = lines.readline(_MAX_LINE)
    separator, gaze = max(",;\t", key=line.count), daic_cue(file) == "gaze"
    names = [standard_name(name.strip().strip('"'), in_gaze_file=gaze) for name in line.split(separator)]
    if not {"frame", "timestamp"} & set(names):
        raise InputError(f'{file}: not OpenFace output, whose first row names the columns "frame" and "timestamp".')
    if twice := [name for name in set(names) - {""} if names.count(name) > 1]:
        raise InputError(f'{file}: has two columns named "{min(twice)}". Keep one.')
    return names, separator


def _read_table(file: Path, wanted: set[str], notes: list[str]) -> pd.DataFrame:
    names, separator = _header(file)
    used = {index: name for index, name in enumerate(names) if name in wanted or name in _KEYS}
    with naming(file):
        count, has_commas = _count_rows(file, separator, len(names), notes)
        table = pd.read_csv(
            file,
            sep=separator,
            decimal="," if has_commas and separator != "," else ".",
            header=0,
            names=range(len(names)),
            usecols=list(used),
            nrows=count,
            dtype={index: np.float64 if name in _KEYS else np.float32 for index, name in used.items()},
            na_values=_NOT_NUMBERS,
            skipinitialspace=True,
        )
    return table.rename(columns=used).dropna(how="all")


def _count_rows(file: Path, separator: str, width: int, notes: list[str]) -> tuple[int, bool]:
    """Count the whole rows, and say if they hold commas. A parser would pad a short row, or shift a long one."""
    count, has_commas, fault = 0, False, ""
    with file.open(encoding="utf-8-sig") as lines:
        next(lines)
        for number, line in enumerate(iter(lambda: lines.readline(_MAX_LINE), ""), start=2):
            if line.isspace():
                continue
            cells = line.count(separator) + 1
            if fault or cells > width:
                raise InputError(fault or f"{file}, row {number}: {cells} cells under {width} headings.")
            if cells < width:
                fault = f"{file}, row {number}: only {cells} cells under {width} headings."
                continue
            count, has_commas = count + 1, has_commas or "," in line
            _require_frames(file, count)
    if not count:
        raise InputError(f"{file}: holds no frames.")
    if fault:
        notes.append("the last row stops mid-line, and was dropped")
    return count, has_commas


def _read_hog(file: Path) -> np.ndarray:
    """Mapped, not loaded: an interview's HOG takes hundreds of megabytes."""
    with naming(file):
        count = file.stat().st_size // _HOG_FRAME.itemsize
        _require_frames(file, count)
        frames = np.memmap(file, _HOG_FRAME, "r", shape=count)
    if (frames["shape"][[0, -1]] != (12, 12, 31)).any():
        raise InputError(f"{file}: not OpenFace's binary HOG of 12 × 12 × 31 values a frame.")
    return frames


def _require_frames(file: Path, count: int) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"{file}: past the limit of {MAX_FRAMES:,} frames for a recording. Split it into parts.")


def _rows_of_face(
    source: Source, table: pd.DataFrame, confidence: np.ndarray, face: int | None, notes: list[str]
) -> slice | np.ndarray:
    if "face_id" not in table or table["face_id"].nunique() < 2:
        return slice(None)
    seen = pd.Series(confidence > 0).groupby(table["face_id"].to_numpy()).sum().sort_values(ascending=False)
    if face not in seen.index:
        if face is not None or seen.iloc[1] > _RIVAL * seen.iloc[0]:
            listed = ", ".join(f"{name:g} ({frames} frames)" for name, frames in seen[:5].items())
            raise InputError(f"{source.path}: holds the faces {listed}. Choose one with --face-id.")
        face = seen.index[0]
    notes.append(f"of {len(seen)} faces, face {face:g} was used")
    return (table["face_id"] == face).to_numpy()


def _timing(source: Source, table: pd.DataFrame, fps: float | None) -> tuple[np.ndarray, float]:
    times, frames = (np.asarray(table.get(name, np.zeros(len(table))), float) for name in ("timestamp", "frame"))
    if (known := np.isfinite(times)).any():
        times = np.interp(np.arange(len(times)), np.flatnonzero(known), times[known])
    steps = np.diff(times)
    if len(steps) and (steps > 0).all():
        rate = 1 / steps[steps < 1.9 * np.median(steps)].mean()  # timestamps are rounded, and frames may be missing
        if CREDIBLE_RATES[0] <= rate <= CREDIBLE_RATES[1]:
            return times, float(rate)
    if (steps < 0).any():
        raise InputError(f"{source.path}: time runs backwards after {times[np.argmax(steps < 0)]:g} s. Split the file.")
    if fps is None:
        raise InputError(f"{source.path}: its timestamps are not credible. Give the frame rate with --fps.")
    return (frames - frames[0] if (np.diff(frames) > 0).all() else np.arange(len(table))) / fps, fps
