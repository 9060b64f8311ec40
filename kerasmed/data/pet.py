"""Amyloid PET: its tracer, its late frames, and the scans that only look like it."""

import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kerasmed.data import dicom
from kerasmed.data.cases import Source
from kerasmed.data.volume import Volume
from kerasmed.data.volumes import Header, read_header, read_volume, suffix_of
from kerasmed.errors import InputError, naming


class Tracer(NamedTuple):
    names: str
    window: float  # minutes after injection at which its standard 20 minutes begin
    earliest: float  # a frame that begins sooner still shows blood flow


TRACERS = {
    "florbetaben": Tracer(r"florbetaben|neuraceq|fbb|av ?1|bay ?94 ?9172", 90, 40),
    "florbetapir": Tracer(r"florbetapir|amyvid|fbp|av ?45", 50, 25),
    "flutemetamol": Tracer(r"flutemetamol|vizamyl|fmm|flute|ge ?067", 90, 55),
    "pib": Tracer(r"pib|pittsburgh", 50, 35),
    "nav4694": Tracer(r"(nav|azd) ?4694|flutafuranol", 50, 35),
}
UNKNOWN_TRACER = Tracer("", np.inf, 25)
OTHER_TRACERS = {
    "FDG": r"fdg|fluorodeoxyglucose|fludeoxyglucose",
    "tau": r"tau|flortaucipir|tauvid|ftp|av ?1451|t ?807|mk ?6240|pi ?2620|ro ?948|gtp ?1|thk ?\d+|pbb ?3|florzolotau",
    "non-amyloid": r"psma|f?dopa|fluorodopa|fp ?cit|raclopride|dota ?(tate|toc)|fet|methionine|ucb ?j|pbr ?28",
}
WINDOW_MINUTES = 20
DAY = 24 * 3600


@dataclass(frozen=True)
class _Record:
    """What a header or sidecar says, in one form for both."""

    modality: str
    tracer: str | None  # a key of TRACERS or OTHER_TRACERS
    corrected: bool
    injection: float | None  # seconds, on the same clock as `starts`
    starts: list[float] | None = None  # a sidecar's; a DICOM series has them in its planes
    durations: list[float] | None = None


def read_pet(source: Source) -> Volume:
    """Read one 3D image: the mean of the late frames, or of all frames where no timing is recorded."""
    volume = read_volume(source)
    if volume.data.ndim == 3:
        return volume
    weights = _frame_weights(source, read_header(source))
    if not weights.any():
        check_pet(source)  # which says why no frame will do
    return Volume(volume.data @ (weights / weights.sum()).astype(np.float32), volume.affine)


def check_pet(source: Source) -> None:
    """Raise InputError unless the headers describe a complete scan that can be graded for amyloid."""
    header = read_header(source)
    if reason := refusal(source, header):
        raise InputError(f"{source.path}: {reason}. Grading needs a late, attenuation-corrected amyloid PET scan.")


def tracer_of(source: Source) -> str | None:
    """The amyloid tracer that the header or sidecar names; none is ever assumed."""
    tracer = _record(source).tracer
    return tracer if tracer in TRACERS else None


def refusal(source: Source, header: Header) -> str | None:
    """Why this scan cannot be graded for amyloid, if its header shows a reason."""
    record = _record(source)
    if record.modality not in ("PT", "PET", "OT", ""):
        return f"its header says that it is {record.modality}, not PET"
    if record.tracer in OTHER_TRACERS:
        return f"its header says that it is {record.tracer} PET, which can look amyloid-positive"
    if not record.corrected:
        return "its header says that it has no attenuation correction"
    if not _frame_weights(source, header).any():
        earliest = TRACERS.get(record.tracer or "", UNKNOWN_TRACER).earliest
        return f"it is an early-phase scan: by its header, no frame begins {earliest} minutes or more after injection"
    return None


def sidecar_of(source: Source) -> dict[str, Any]:
    """A volume's JSON sidecars, merged so that the nearest wins."""
    fields: dict[str, Any] = {}
    for file in source.files:
        if file.suffix == ".json":
            with naming(file):
                fields |= json.loads(file.read_bytes())
    return fields


def _frame_weights(source: Source, header: Header) -> np.ndarray:
    """Each frame's share of the late image; all zero for an early-phase scan."""
    record, count = _record(source), header.shape[3]
    timing = _timing(source, header, record)
    if timing is None:
        return np.ones(count)
    starts, durations = timing
    tracer = TRACERS.get(record.tracer or "", UNKNOWN_TRACER)
    delay = np.nan if record.injection is None else ((starts[0] - record.injection + DAY / 2) % DAY - DAY / 2) / 60
    starts, durations = (starts - starts[0]) / 60, durations / 60
    if -10 <= delay <= 300:  # anything else is a placeholder, or a clock that was never set
        starts += delay
    elif starts[-1] + durations[-1] <= 2 * WINDOW_MINUTES:
        return durations
    else:  # so long a scan may have begun at the injection: only its end is surely late
        tracer = UNKNOWN_TRACER._replace(earliest=0)
    late = starts >= tracer.earliest
    if not late.any():
        return np.zeros(count)
    # Slide the standard window to where there are frames.
    begin = max(starts[late].min(), min(tracer.window, starts[-1] + durations[-1] - WINDOW_MINUTES))
    distance = np.where(late, np.abs(starts + durations / 2 - begin - WINDOW_MINUTES / 2), np.inf)
    return durations * (distance <= max(WINDOW_MINUTES / 2, distance.min()))


def _timing(source: Source, header: Header, record: _Record) -> tuple[np.ndarray, np.ndarray] | None:
    """Each frame's start and duration in seconds."""
    if header.stack:
        planes = [frame[len(frame) // 2] for frame in header.stack.frames]
        clocks = np.array([plane.clock for plane in planes], float)
        offsets = np.array([plane.offset for plane in planes])
        steps = (clocks - clocks[0]) % DAY
        if not (np.diff(steps) > 0).all():  # some scanners stamp every frame with the start of the series
            steps = offsets - offsets[0]
        starts = np.nan_to_num(clocks[0], nan=0) + np.nan_to_num(steps)
        durations = np.array([plane.duration for plane in planes])
    elif record.starts:
        starts, durations = np.array(record.starts), np.array(record.durations or [0.0] * len(record.starts))
        if header.shape[3] == 1:  # the frames were already averaged, perhaps only the last of them
            return starts[-1:], np.ones(1)
        if not len(starts) == len(durations) == header.shape[3]:
            raise InputError(
                f"{source.path}: has {header.shape[3]} frames, but its sidecar has {len(starts)} in FrameTimesStart"
                f" and {len(durations)} in FrameDuration. Correct the sidecar."
            )
    else:
        return None
    gaps = np.diff(starts)
    if (gaps <= 0).any():
        return None
    return starts, durations if (durations > 0).all() else np.append(gaps, gaps[-1] if len(gaps) else 1.0)


def _record(source: Source) -> _Record:
    with naming(source.path):
        return _sidecar_record(source) if suffix_of(source.path) else _dicom_record(source)


def _dicom_record(source: Source) -> _Record:
    header = dicom.header(source.files[0])
    drug: Any = (header.get("RadiopharmaceuticalInformationSequence") or [{}])[0]
    names = [code.get("CodeMeaning") for code in drug.get("RadiopharmaceuticalCodeSequence") or []]
    corrections, description = header.get("CorrectedImage"), header.get("SeriesDescription")
    corrected = "ATTN" in corrections if corrections else not _says(r"nac|no ?ac|uncorrected", description)
    timed = header.get("AcquisitionTime") or "PerFrameFunctionalGroupsSequence" in header
    injection = drug.get("RadiopharmaceuticalStartTime"), drug.get("RadiopharmaceuticalStartDateTime")
    return _Record(
        modality=header.get("Modality") or "",
        tracer=_tracer(drug.get("Radiopharmaceutical"), *names, description),
        corrected=corrected and header.get("AttenuationCorrected") != "NO",
        # Midnight exactly is what anonymisers leave.
        injection=(dicom.seconds_of_day(*injection) or None) if timed else None,
    )


def _sidecar_record(source: Source) -> _Record:
    fields = sidecar_of(source)
    entities = dict(re.findall(r"_(trc|rec)-([^_.]+)", source.path.name))

    def numbers(key: str) -> list[float]:
        return [] if fields.get(key) in (None, "n/a") else [float(value) for value in np.ravel(fields[key])]

    # dcm2niix may give the injection only as the time that decay was corrected to.
    decayed_to = numbers("ImageDecayCorrectionTime") if fields.get("DecayCorrection") == "ADMIN" else []
    uncorrected = re.match(r"(no|none|nac|false|uncorrected)\b", str(fields.get("AttenuationCorrection", "")).lower())
    return _Record(
        modality=str(fields.get("Modality") or source.origin.modality).upper(),
        tracer=_tracer(
            *map(fields.get, ("TracerName", "Radiopharmaceutical")),
            entities.get("trc"),
            fields.get("SeriesDescription"),
        ),
        corrected=not uncorrected and not entities.get("rec", "").lower().startswith("nac"),
        injection=next(iter(numbers("InjectionStart") or decayed_to), None),
        starts=numbers("FrameTimesStart"),
        durations=numbers("FrameDuration"),
    )


def _tracer(*texts: Any) -> str | None:
    """The tracer that the first telling text names."""
    patterns = {name: tracer.names for name, tracer in TRACERS.items()} | OTHER_TRACERS
    # In a description such as "AC FBP", FBP is filtered back-projection.
    texts = (*texts[:-1], re.sub("(?i)fbp", "", str(texts[-1])))
    return next((name for text in texts for name, pattern in patterns.items() if _says(pattern, text)), None)


def _says(pattern: str, text: Any) -> bool:
    words = re.sub(r"[\W_]+|18f|f18|11c|c11", " ", str(text).lower())
    return bool(re.search(rf"\b({pattern})\b", words))
