"""NIfTI, Analyze and MGZ, which nibabel reads alike."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener

from kerasmed.data.formats.header import MILLIMETRES, Header, check_size
from kerasmed.errors import InputError


def read_header(path: Path) -> Header:
    image: Any = nib.load(path)
    proxy, file = image.dataobj, Path(image.file_map["image"].filename)
    shape = tuple(map(int, proxy.shape))
    if proxy.dtype.kind not in "iuf":
        raise InputError(f"{path}: holds colours or complex numbers, not one intensity a voxel.")
    check_size(path, shape)
    if not _holds(file, proxy.offset + math.prod(shape) * proxy.dtype.itemsize):
        raise InputError(f"{file}: the file is cut short. Copy or export it again.")
    nifti = image.header if isinstance(image.header, nib.Nifti1Header) else None
    scale = 1.0 if nifti is None else MILLIMETRES.get(unit_of(nifti), 1.0)
    step = abs(float(proxy.slope)) if proxy.dtype.kind != "f" and proxy.slope != 1 else 0.0

    def load() -> np.ndarray:
        with ImageOpener(str(file)) as stream:
            layout = (shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
            data = np.asarray(ArrayProxy(stream, layout, mmap=False)).astype(np.float32)
            while stream.read(2**20):  # gzip tests its checksum only at the end, where nibabel never goes
                pass
        return data

    return Header(shape, np.diag([scale, scale, scale, 1.0]) @ image.affine, load, nifti, step=lambda: step)


def files_of_pair(path: Path) -> tuple[Path, ...]:
    """The .hdr, the .img and SPM's .mat, as far as they exist."""
    with suppress(nib.filename_parser.TypesFilenamesError):
        parts = [Path(str(part.filename)) for part in nib.Spm2AnalyzeImage.filespec_to_file_map(path).values()]
        return tuple(sorted((part for part in parts if part.exists()), key=str)) or (path,)
    return (path,)


def unit_of(header: nib.Nifti1Header) -> str:
    # get_xyzt_units also decodes the time unit, and fails on the invalid ones that some converters write.
    return str(nib.nifti1.unit_codes.label.get(int(header["xyzt_units"]) % 8, "unknown"))


def _holds(file: Path, size: int) -> bool:
    """Whether a file has `size` bytes once unpacked. Gzip's last four bytes nearly always spare the unpacking."""
    if file.suffix.lower() not in (".gz", ".mgz"):
        return file.stat().st_size >= size
    with file.open("rb") as packed:
        packed.seek(-4, os.SEEK_END)
        if int.from_bytes(packed.read(), "little") == size % 2**32:
            return True
    with suppress(EOFError), ImageOpener(str(file)) as stream:
        stream.seek(size - 1)
        return bool(stream.read(1))
    return False
