"""ECAT 7, the format of older Siemens PET scanners and of the HRRT."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import ecat

from kerasmed.data.formats.header import Header
from kerasmed.errors import InputError

_NORMALISED, _ATTENUATION = 0b001, 0b110  # bits of a frame's corrections; attenuation is measured or calculated
_UNSTATED_POSITIONS = (0, 8)  # unset, and unknown


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        main: Any = ecat.EcatHeader.from_fileobj(file)
    if not _text(main["magic_number"]).startswith("MATRIX7") or not main["num_frames"]:
        raise InputError(f"{path}: not an ECAT 7 image with any frames. Export it again, or convert it to NIfTI.")
    if main["num_bed_pos"] > 1 or main["num_gates"] > 1:
        raise InputError(f"{path}: holds several bed positions or gates. Merge them, and convert it to NIfTI.")
    with path.open("rb") as file:
        image = _opened(file)
    with _in_any_order():
        order = [int(stored) for stored, _ in ecat.get_frame_order(image.get_mlist()).values()]
    frames = [image.get_subheaders().subheaders[stored] for stored in order]
    end = int(image.get_mlist()[:, 1].max()) * ecat.BLOCK_SIZE
    if path.stat().st_size < end + math.prod(image.shape[:3]) * image.get_data_dtype(0).itemsize:
        raise InputError(f"{path}: the file is cut short. Copy or export it again.")
    # A patient lies head first and supine unless the header says otherwise; nibabel would leave the head upside down.
    orientation = "neurological" if main["patient_orientation"] in _UNSTATED_POSITIONS else None

    @_in_any_order()
    def load() -> np.ndarray:
        with path.open("rb") as file:
            opened = _opened(file)
            return np.stack([opened.get_frame(stored, orientation).astype(np.float32) for stored in order], axis=3)

    return Header(image.shape, image.affine, load, fields=_acquisition(main, frames))


@contextmanager
def _in_any_order() -> Iterator[None]:
    """nibabel warns of frames that are stored out of order, but we read them in their true one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Frames stored out of order")
        yield


def _opened(file: Any) -> Any:
    return ecat.EcatImage.from_file_map(ecat.EcatImage.make_file_map({"header": file, "image": file}))


def _acquisition(main: Any, frames: list[Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "Modality": "PT",
        "PatientID": _text(main["patient_id"]),
        "TracerName": _text(main["radiopharmaceutical"]),
        "TracerRadionuclide": _text(main["isotope_name"]),
        "FrameTimesStart": [int(frame["frame_start_time"]) / 1000 for frame in frames],
        "FrameDuration": [int(frame["frame_duration"]) / 1000 for frame in frames],
    }
    dose, scan = int(main["dose_start_time"]), int(main["scan_start_time"])
    if dose and scan and dose != scan:  # equal times may only mean that none was entered
        fields["InjectionStart"] = dose - scan
    corrections = int(frames[0]["corrections_applied"])
    if corrections & (_NORMALISED | _ATTENUATION):
        fields["AttenuationCorrection"] = "applied" if corrections & _ATTENUATION else "none"
    return fields


def _text(field: Any) -> str:
    return field.item().split(b"\0")[0].decode("latin-1").strip()
