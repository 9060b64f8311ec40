"""What a PET scan's header or sidecar says of its tracer, correction and timing, in one form for all."""

import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasmed.data import dicom, tracers
from kerasmed.data.cases import Source
from kerasmed.data.dicom_series import Stack
from kerasmed.data.formats.header import Header
from kerasmed.data.volumes import suffix_of
from kerasmed.errors import InputError, naming

DAY = 24 * 3600

_UNCORRECTED = r"nac|no[nt]? ?(?:ac|attn?|atten\w*|corr\w*)|un ?corr\w*|without (?:ac|atten\w*)"
_NO_METHOD = r"(?:no|none|nac|non|not? ?(?:ac|corr\w*|applied|performed)|false|off|uncorrected)\b"
_EARLY = r"early(?! (?:onset|ad|alz\w*|e?mci))(?:phase|frames?)?|perfusion|flow|e(?:fbb|fbp|fmm|pib|av45)"


@dataclass(frozen=True)
class Record:
    modality: str
    tracer: tracers.Named
    corrected: bool | None  # for attenuation; None where nothing says
    called_early: bool  # by the series' description
    injection: float | None  # seconds, on the same clock as `starts`
    starts: np.ndarray  # of each frame, in seconds; empty where they are not recorded
    durations: np.ndarray  # 0 where unknown


def read_record(source: Source, header: Header) -> Record:
    with naming(source.path):
        return _from_dicom(header.stack) if header.stack else _from_sidecar(source, header)


def sidecar_of(source: Source) -> dict[str, Any]:
    """A volume's JSON sidecars, merged so that the nearest wins."""
    fields: dict[str, Any] = {}
    for file in source.files:
        if file.suffix == ".json":
            with naming(file):
                fields |= json.loads(file.read_bytes())
    return fields


@dicom.leniently()
def _from_dicom(stack: Stack) -> Record:
    header = dicom.header(stack.frames[0][0].file)
    drug: Any = (header.get("RadiopharmaceuticalInformationSequence") or [{}])[0]
    description = str(header.get("SeriesDescription") or "")

    if header.get("AttenuationCorrected"):
        corrected = header.AttenuationCorrected != "NO"
    elif header.get("CorrectedImage"):
        corrected = "ATTN" in header.CorrectedImage
    else:
        corrected = _is_corrected(header.get("AttenuationCorrectionMethod"), description, header.get("Units"))

    planes = [frame[len(frame) // 2] for frame in stack.frames]
    clocks = np.array([plane.clock for plane in planes], float)
    durations = np.array([plane.duration for plane in planes])
    steps = (clocks - clocks[0]) % DAY
    if not (np.diff(steps) > 0).all():  # some scanners stamp every frame with the start of the series
        steps = _starts_by_reference(np.array([plane.offset for plane in planes]), durations)
    injection = dicom.seconds_of_day(
        drug.get("RadiopharmaceuticalStartTime"), drug.get("RadiopharmaceuticalStartDateTime")
    )
    if np.isnan(clocks[0]) or injection == 0:  # midnight exactly is what anonymisers leave
        injection = None

    return Record(
        modality=header.get("Modality") or "",
        tracer=_dicom_tracer(drug, description),
        corrected=corrected,
        called_early=_is_called_early(description),
        injection=injection,
        starts=np.nan_to_num(clocks[0]) + np.nan_to_num(steps),
        durations=durations,
    )


def _dicom_tracer(drug: Any, description: str) -> tracers.Named:
    typed = str(drug.get("Radiopharmaceutical") or "")
    coded = []
    for code in drug.get("RadiopharmaceuticalCodeSequence") or []:
        value = code.get("CodeValue") or code.get("LongCodeValue") or ""
        coded += [str(code.get("CodeMeaning") or ""), tracers.meaning_of(value, code.get("CodingSchemeDesignator"))]
    if tracers.in_fields([typed]).amyloid and tracers.in_fields(coded).other == "FDG":
        coded = []  # a scanner whose list lacks the tracer that was typed keeps its usual code
    nuclides = [str(code.get("CodeMeaning") or "") for code in drug.get("RadionuclideCodeSequence") or []]
    return _tracer([typed, *coded], description, " ".join(nuclides))


def _from_sidecar(source: Source, header: Header) -> Record:
    fields = {**header.fields, **sidecar_of(source)}
    entities = dict(re.findall(r"_(trc|rec|acq)-([^_.]+)", source.path.name.removesuffix(suffix_of(source.path))))

    def text(*keys: str) -> str:
        return next((str(fields[key]) for key in keys if fields.get(key) not in (None, "")), "")

    description = text("SeriesDescription")
    names = [text("TracerName"), text("Radiopharmaceutical"), entities.get("trc", "")]
    method = text("AttenuationCorrection", "AttenuationCorrectionMethod")
    if entities.get("rec", "").lower().startswith("nac"):
        corrected: bool | None = False
    else:
        corrected = _is_corrected(method, description, text("Units"))
    starts, durations = _sidecar_frames(source, fields, header.shape[3])
    return Record(
        modality=(text("Modality") or source.origin.modality).upper(),
        tracer=_tracer(names, description, text("TracerRadionuclide")),
        corrected=corrected,
        called_early=_is_called_early(f"{description} {entities.get('acq', '')} {entities.get('rec', '')}"),
        injection=_sidecar_injection(fields),
        starts=starts,
        durations=durations,
    )


def _sidecar_frames(source: Source, fields: dict[str, Any], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's start and duration. dcm2niix often writes the durations and leaves the starts out."""
    starts, durations = _numbers(fields, "FrameTimesStart"), _numbers(fields, "FrameDuration")
    references = _numbers(fields, "FrameReferenceTime")
    if len(durations) and not len(starts):
        if len(durations) == 1:
            durations = durations.repeat(count)
        if len(references) == len(durations) and (np.diff(references) > 0).all():
            starts = _starts_by_reference(references, durations)
        else:
            starts = np.cumsum(durations) - durations
        starts = starts + (_since_time_zero(fields, "AcquisitionTime") or 0)
    if not len(durations):
        durations = np.zeros(len(starts))
    if count == 1 and len(starts) > 1:  # the frames were already averaged, perhaps only the last of them
        return starts[-1:], np.zeros(1)
    if len(starts) and not len(starts) == len(durations) == count:
        raise InputError(
            f"{source.path}: has {count} frames, but its sidecar has {len(_numbers(fields, 'FrameTimesStart'))} in"
            f" FrameTimesStart and {len(_numbers(fields, 'FrameDuration'))} in FrameDuration. Correct the sidecar."
        )
    return starts, durations


def _sidecar_injection(fields: dict[str, Any]) -> float | None:
    stated = _numbers(fields, "InjectionStart")
    if not len(stated) and fields.get("DecayCorrection") == "ADMIN":
        stated = _numbers(fields, "ImageDecayCorrectionTime")  # dcm2niix gives the injection in no other way
    return float(stated[0]) if len(stated) else _since_time_zero(fields, "RadiopharmaceuticalStartTime")


def _since_time_zero(fields: dict[str, Any], key: str) -> float | None:
    """A time of day as seconds after the moment that the sidecar's other times count from."""
    zero = dicom.seconds_of_day(fields.get("TimeZero") or fields.get("SeriesTime") or fields.get("AcquisitionTime"))
    moment = dicom.seconds_of_day(fields.get(key))
    return moment - zero if moment and zero else None


def _numbers(fields: dict[str, Any], key: str) -> np.ndarray:
    return np.array([] if fields.get(key) in (None, "n/a") else np.ravel(fields[key]), float)


def _starts_by_reference(references: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """A frame's reference time is its start on some scanners and its middle on others; frames seldom overlap."""
    readings = (references, references - durations / 2)
    starts = min(readings, key=lambda starts: np.abs(np.diff(starts) - durations[:-1]).sum())
    return starts - starts[0]


def _tracer(names: list[str], description: str, nuclide: str) -> tracers.Named:
    """The fields that name a tracer come before the description, which is often a protocol's."""
    for named in (tracers.in_fields(names), tracers.in_description(description)):
        if any(named):
            return named
    return tracers.Named(other=tracers.other_by_nuclide(nuclide))


def _is_corrected(method: Any, description: str, units: Any) -> bool | None:
    """For headers without DICOM's list of corrections, which dcm2niix does not keep."""
    method = str(method or "").strip().lower()
    if re.match(_NO_METHOD, method) or tracers.says(_UNCORRECTED, description):
        return False
    if method not in ("", "n/a", "unknown"):
        return True
    # Without attenuation correction, counts cannot be calibrated.
    return False if str(units).upper() in ("PROPCNTS", "PROPCPS") else None


def _is_called_early(description: str) -> bool:
    return tracers.says(_EARLY, description) and not tracers.says(r"late|delay(?:ed)?", description)
