"""Finding face recordings: OpenFace 2 CSV files, and the folders of DAIC-WOZ."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kerasmed.data.cases import Source
from kerasmed.data.names import distinct_ids
from kerasmed.data.paths import stem_of, walk
from kerasmed.data.unread import ARCHIVES, unread_ending
from kerasmed.errors import InputError

_DAIC_FILE = re.compile(r"(.+)_CLNF_(features|features3D|pose|gaze|AUs|hog)\.(txt|csv|bin)")
_DAIC_CUES = {"features": "landmarks", "features3D": "landmarks3d", "AUs": "action_units"}
_VIDEOS = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".wmv", ".m4v", ".mpg")


def find_recordings(path: Path, cues: Collection[str]) -> list[Source]:
    """The recordings in a file or a folder tree, each with the files that these cues need."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    present = list(walk(path)) if path.is_dir() else []
    if path.is_dir():
        files = [file for file in present if daic_cue(file) or _looks_like_openface(file)]
    elif found := _DAIC_FILE.fullmatch(path.name):
        files = sorted(file for file in path.parent.iterdir() if file.name.startswith(f"{found[1]}_CLNF_"))
    else:
        files = [path]
    sources, interviews = [], defaultdict(list)
    for file in files:
        if found := _DAIC_FILE.fullmatch(file.name):
            interviews[file.parent, found[1]].append(file)
        else:
            hog = [each for each in [file.with_suffix(".hog")] if "hog" in cues and each.exists()]
            sources.append(Source(file.stem, file, (file, *hog)))
    for (folder, name), own in interviews.items():
        texts = [file for file in own if not is_hog(file)]
        # HOG has no timestamps of its own; and an interview that lacks every cue should fail by name.
        needed = [file for file in texts if daic_cue(file) in cues] or texts[:1]
        needed += [file for file in own if is_hog(file) and ("hog" in cues or not needed)][:1]
        sources.append(Source(name, folder if folder.name == f"{name}_P" else needed[0], tuple(needed)))
    if not sources:
        raise InputError(f"{path}: holds no OpenFace CSV file or DAIC-WOZ interview. Unpack any archives first.")
    sources += _unread(present, files, {source.id for source in sources})
    sources.sort(key=lambda source: source.path)
    return [replace(source, id=id) for source, id in zip(sources, distinct_ids([s.id for s in sources]), strict=True)]


def daic_cue(file: Path) -> str:
    """The cue that a DAIC-WOZ file holds, or "" for any other file."""
    found = _DAIC_FILE.fullmatch(file.name)
    return _DAIC_CUES.get(found[2], found[2]) if found else ""


def is_hog(file: Path) -> bool:
    return file.suffix == ".hog" or daic_cue(file) == "hog"


def _unread(present: list[Path], taken: list[Path], names: set[str]) -> list[Source]:
    """The videos, archives and HOG files that no recording was made of, so that they fail by name."""
    known = {*names, *(part for file in taken for part in file.parts)}
    sources = []
    for file in present:
        if unread_ending(file) in ARCHIVES:
            name, reason = stem_of(file), "an archive. Unpack it."
        elif file.suffix.lower() in (*_VIDEOS, ".hog"):
            name, reason = file.stem, "has no tracks. Run OpenFace on the video, and keep its CSV file here."
        else:
            continue
        if known.isdisjoint({name, name.removesuffix("_P")}):
            sources.append(Source(name, file, (file,), unread=f"{file}: {reason}"))
    return sources


def _looks_like_openface(file: Path) -> bool:
    """Tables and results lie among recordings too. An empty or unreadable file counts, so that it fails by name."""
    if file.suffix.lower() != ".csv":
        return False
    start = b""
    with suppress(OSError), file.open("rb") as content:
        start = content.readline(200).lower().replace(b"\0", b"")  # UTF-16 fails by name, too
    has_tracks = re.search(rb"\b(frame|timestamp)\b.*\b(success|gaze_0_x|pose_tx|x_0|au\d\d_[rc])\b", start)
    return not start or bool(has_tracks) or (b"timestamp" in start and b"frame" in start)
