"""Adding to a scan what its header or sidecars say of it: whose it is, and of what kind."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from kerasmed.data import dicom
from kerasmed.data.cases import Origin, Source
from kerasmed.data.dicom_series import stack_series
from kerasmed.data.pet_record import sidecar_of
from kerasmed.data.volumes import PAIRS, read_header, suffix_of
from kerasmed.errors import InputError, naming

BIDS_ROOT = "dataset_description.json"
BIDS_MODALITIES = {
    "PT": "pet",
    "CT": "ct",
    "MR": "T1w|T2w|FLAIR|PDw|T2starw|UNIT1",
    "functional or diffusion MR": r"bold|sbref|dwi|asl|m0scan|epi|phasediff|magnitude\d?|fieldmap",
}
SIDES_ASSUMED = "Analyze files without SPM's .mat do not record left and right. They are read in radiological order."


def described(source: Source) -> Source:
    """Damaged scans are left as they are, to fail by name when they are checked."""
    if source.unread:
        return source
    return _described_volume(source) if suffix_of(source.path) else _described_series(source)


def _described_series(source: Source) -> Source:
    with suppress(InputError), naming(source.path):
        source = replace(source, origin=dicom.origin(source.files[0]))
        source = replace(source, note=stack_series(source.files, source.path).note)
    return source


def _described_volume(source: Source) -> Source:
    suffix = suffix_of(source.path)
    name = source.path.name[: -len(suffix)]
    source = replace(source, files=(*source.files, *_sidecars(source.path, name)))
    own: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    with suppress(InputError):
        fields = sidecar_of(source)
        if suffix == ".v":
            own = dict(read_header(source).fields)
        if suffix in PAIRS and not read_header(source).nifti and not source.path.with_name(f"{name}.mat").exists():
            source = replace(source, note=SIDES_ASSUMED)
    fields = own | fields

    by_name = next((code for code, ends in BIDS_MODALITIES.items() if re.fullmatch(f"sub-.+_({ends})", name)), "")
    stated = str(fields.get("Modality") or "").upper()
    origin = Origin(
        modality=by_name or {"PET": "PT", "MRI": "MR", "OT": ""}.get(stated, stated),
        patient=str(fields.get("PatientID") or ""),
        study=str(source.path.parent) if by_name and source.path.parent.name == "pet" else "",
        description=str(fields.get("SeriesDescription") or ""),
        scanner=" ".join(str(fields.get(key) or "") for key in ("Manufacturer", "ManufacturersModelName")).strip(),
    )
    return replace(source, origin=origin)


def _sidecars(path: Path, name: str) -> list[Path]:
    """A volume's own JSON file, after those that it inherits from higher in a BIDS tree."""
    own = path.with_name(f"{name}.json")
    folders = list(path.absolute().parents[:4]) if name.startswith("sub-") else []
    depth = next((n for n, folder in enumerate(folders, start=1) if (folder / BIDS_ROOT).exists()), 0)
    parts = name.split("_")
    inherited = [
        file
        for folder in reversed(folders[:depth])
        for file in sorted(folder.glob(f"*{parts[-1]}.json"), key=lambda file: len(file.name))
        if set(file.stem.split("_")) < set(parts)
    ]
    return [*inherited, own] if os.path.lexists(own) else inherited
