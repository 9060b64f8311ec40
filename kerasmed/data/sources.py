"""Finding the scans in a folder tree."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kerasmed.data import dicom, pet
from kerasmed.data.cases import Origin, Source
from kerasmed.data.dicom_series import find_series, stack_series
from kerasmed.data.names import distinct_ids, names_by_last_part
from kerasmed.data.pet_record import sidecar_of
from kerasmed.data.volumes import read_header, source_at, suffix_of
from kerasmed.errors import InputError, naming

SYSTEM_FOLDERS = ("__MACOSX", "lost+found", "$RECYCLE.BIN", "System Volume Information")
BIDS_ROOT = "dataset_description.json"
BIDS_EXTRAS = ("derivatives", "sourcedata", "code")
BIDS_MODALITIES = {
    "PT": "pet",
    "CT": "ct",
    "MR": "T1w|T2w|FLAIR|PDw|T2starw|UNIT1",
    "functional or diffusion MR": r"bold|sbref|dwi|asl|m0scan|epi|phasediff|magnitude\d?|fieldmap",
}


def find_sources(path: Path, *, modality: str | None = None) -> list[Source]:
    """Find the scans in a file or a folder tree. Damaged ones are included, so that they fail by name.

    `modality` ("PT" or "MR") leaves out the scans known to be of another, unless there is nothing else.
    """
    if not os.path.lexists(path):
        raise InputError(f"{path}: no such file or folder.")
    if path.is_dir():
        sources = _sources_under(path)
    else:
        sources = [Source.of_file(path)]
        with suppress(InputError):
            sources = [_described(source_at(path))]
    if not sources:
        raise InputError(f"{path}: holds no NIfTI, Analyze, MGZ, NRRD or DICOM scan. Unpack any archives first.")
    if modality:
        sources = [source for source in sources if source.origin.modality in (modality, "")] or sources
        studies = defaultdict(list)
        for source in sources:
            studies[source.origin.patient, source.origin.study or source.path].append(source)
        sources = [source for study in studies.values() for source in usable(study, modality)]
    return _named(sorted(sources, key=lambda source: source.path), path)


def usable(sources: Sequence[Source], modality: str | None) -> list[Source]:
    """Of one study's scans, those that suit the modality; each then notes the others. All, if none does."""
    if len(sources) < 2:
        return list(sources)
    reasons = {source: _unsuitable(source, modality) for source in sources}
    others = "; ".join(f"{source.path} ({reason})" for source, reason in reasons.items() if reason)
    kept = [source for source in sources if not reasons[source]]
    if not kept or not others:
        return list(sources)
    return [replace(source, note=f"{source.note} {source.path} was chosen over {others}.".strip()) for source in kept]


def name_parts(source: Source, root: Path) -> tuple[str, ...]:
    """The folders between `root` and a scan, then its own name without the ending."""
    parts = source.path.relative_to(root).parts or (root.absolute().name,)
    ending = suffix_of(source.path) or (source.path.suffix if source.path.suffix.lower() in dicom.SUFFIXES else "")
    return (*parts[:-1], parts[-1][: len(parts[-1]) - len(ending)])


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every visible file under a folder, in order, through links but not round a loop of them."""
    with naming(folder):
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    skipped = (*SYSTEM_FOLDERS, *(BIDS_EXTRAS if (folder / BIDS_ROOT).exists() else ()))
    above = (*above, folder.resolve())
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name in skipped:
            continue
        if entry.is_dir():
            if path.resolve() not in above:
                yield from walk(path, above)
        elif entry.is_file() or entry.is_symlink():
            yield path


def _sources_under(root: Path) -> list[Source]:
    volumes: dict[tuple[Path, ...], Source] = {}
    others = []
    for file in walk(root):
        if suffix_of(file):
            source = source_at(file)
            volumes.setdefault(source.files, source)  # a pair's halves are one scan
        else:
            others.append(file)
    sources = list(volumes.values())
    series = find_series(others)
    folders = [Path(os.path.commonpath({file.parent for file in files})) for files in series]
    sharing = Counter(folders)
    for files, folder in zip(series, folders, strict=True):
        # Where series share a folder, a file of each stands for it.
        alone = sharing[folder] == 1 and (len(files) > 1 or folder != root)
        sources.append(Source("", folder if alone else files[0], files))
    return [_described(source) for source in sources]


def _described(source: Source) -> Source:
    """Add what the header or the sidecars say. Damaged ones are left to fail when the scan is checked."""
    if not suffix_of(source.path):
        with suppress(InputError), naming(source.path):
            source = replace(source, origin=dicom.origin(source.files[0]))
            source = replace(source, note=stack_series(source.files, source.path).note)
        return source
    name = name_parts(source, source.path)[-1]
    source = replace(source, files=(*source.files, *_sidecars(source.path, name)))
    fields = {}
    with suppress(InputError):
        fields = sidecar_of(source)
    by_name = next((code for code, ends in BIDS_MODALITIES.items() if re.fullmatch(f"sub-.+_({ends})", name)), "")
    stated = str(fields.get("Modality") or "").upper()
    origin = Origin(
        modality=by_name or {"PET": "PT", "MRI": "MR", "OT": ""}.get(stated, stated),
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


def _unsuitable(source: Source, modality: str | None) -> str | None:
    if len(source.files) == 1 and not suffix_of(source.path) and dicom.is_single_slice(source.files[0]):
        return "a single slice"
    with suppress(InputError):  # a damaged scan stays in, to fail by name
        return pet.refusal(source, read_header(source)) if modality == "PT" else None
    return None


def _named(sources: list[Source], root: Path) -> list[Source]:
    """Name each scan after its file or folder, with the folders above it where two share a name."""
    ids = distinct_ids(names_by_last_part([name_parts(source, root) for source in sources]))
    return [replace(source, id=id) for source, id in zip(sources, ids, strict=True)]
