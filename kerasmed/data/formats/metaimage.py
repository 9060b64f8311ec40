"""MetaImage (.mha and .mhd), which ITK reads."""

import re
from pathlib import Path

import numpy as np

from kerasmed.data.dicom_series import LPS_TO_RAS
from kerasmed.data.formats.header import Header
from kerasmed.errors import InputError

_MOST_HEADER_BYTES = 2**20


def read_header(path: Path) -> Header:
    import SimpleITK  # it is slow to load, and no other format needs it

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    for file in data_files(path):
        if not file.is_file():
            raise InputError(f"{path}: its voxels are in {file.name}, which is not there. Copy both files.")
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:  # ITK's message tells of its own source code
        raise InputError(f"{path}: its MetaImage header is damaged. Copy or export it again.") from error

    size, axes = reader.GetSize(), min(reader.GetDimension(), 3)
    steps = np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing()
    affine = np.eye(4)
    affine[:axes, :axes] = steps[:axes, :axes]
    affine[:axes, 3] = reader.GetOrigin()[:axes]
    channels = reader.GetNumberOfComponents()
    shape = (*size, *[1] * (3 - axes), channels)

    def load() -> np.ndarray:
        try:
            voxels = SimpleITK.GetArrayFromImage(reader.Execute())
        except RuntimeError as error:
            raise InputError(f"{path}: its voxels are cut short or damaged. Copy or export it again.") from error
        return np.moveaxis(voxels.reshape(*size[::-1], channels).T, 0, -1).astype(np.float32)

    return Header(shape, LPS_TO_RAS @ affine, load)


def data_files(path: Path) -> list[Path]:
    """The files that a header points to. ITK does not tell, and their bytes decide what is read."""
    with path.open("rb") as file:
        found = re.search(rb"^ElementDataFile\s*=\s*(.*?)\s*$", file.read(_MOST_HEADER_BYTES), re.MULTILINE)
    name = found[1].decode() if found else "LOCAL"
    if name.upper() == "LOCAL":
        return []
    if name.startswith("LIST") or "%" in name:
        raise InputError(f"{path}: its slices are in separate files. Save it as one .mha or NIfTI file.")
    return [path.parent / name]
