"""The DICOM series that a result is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset

from kerasmed.data import dicom
from kerasmed.data.cases import Source
from kerasmed.data.dicom_series import Stack, stack_series
from kerasmed.data.pictures import is_picture
from kerasmed.data.volumes import suffix_of
from kerasmed.errors import InputError, naming

_NEEDED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


class Instance(NamedTuple):
    """One file, as another object refers to it."""

    sop_class: str
    uid: str
    is_multiframe: bool


@dataclass(frozen=True)
class SourceSeries:
    stack: Stack
    header: Dataset  # of one of its files
    instances: dict[Path, Instance]


def is_dicom_series(source: Source) -> bool:
    return not (source.unread or suffix_of(source.path) or is_picture(source.path))


def read_source_series(channels: Sequence[Source]) -> SourceSeries:
    """The first of a case's channels that is DICOM. They all lie on one grid."""
    source = next(filter(is_dicom_series, channels), None)
    if source is None:
        raise InputError(f"{channels[0].path} is not DICOM, so it has no study to add to. Give the original series.")

    stack = stack_series(source.files, source.path)
    files = list(dict.fromkeys(plane.file for frame in stack.frames for plane in frame))
    with naming(source.path), dicom.leniently():
        return SourceSeries(stack, dicom.header(files[0]), {file: _instance(file) for file in files})


def _instance(file: Path) -> Instance:
    tags = dicom.read_file(file, stop_before_pixels=True, specific_tags=[*_NEEDED_UIDS, "NumberOfFrames"])
    for keyword in _NEEDED_UIDS:
        if not tags.get(keyword):
            raise InputError(f"{file} has no {keyword}, so a PACS cannot file a result with it. Export it again.")
    # Some converters give a classic image a count of 1 frame, but a reference to it may name no frame.
    is_multiframe = int(tags.get("NumberOfFrames") or 1) > 1 or "Enhanced" in tags.SOPClassUID.name
    return Instance(tags.SOPClassUID, tags.SOPInstanceUID, is_multiframe)
