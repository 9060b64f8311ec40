"""Reading a volume in any format, and writing one back on its grid."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import nrrd
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener

from kerasmed.data import dicom
from kerasmed.data.cases import Source
from kerasmed.data.dicom_series import Stack, find_series, stack_series
from kerasmed.data.volume import Volume
from kerasmed.errors import InputError, naming
from kerasmed.files import whole

SUFFIXES = (".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz", ".mgz", ".mgh", ".nrrd", ".nhdr")
MAX_VOXELS = 2**30  # over all frames: 4 GiB in memory
MAX_EXTENT_MM = 5000
MILLIMETRES = {"meter": 1000.0, "m": 1000.0, "cm": 10.0, "micron": 0.001, "microns": 0.001, "um": 0.001}


@dataclass(frozen=True)
class Header:
    """What is known of a volume before its voxels are read."""

    shape: tuple[int, ...]  # always four axes, frames last
    affine: np.ndarray
    load: Callable[[], np.ndarray]
    nifti: nib.Nifti1Header | None = None
    stack: Stack | None = None


def read_volume(source: Source | Path) -> Volume:
    """Read float32 voxels in the file's own axis order: 3D, or 4D with frames last. NaN becomes 0."""
    source = source if isinstance(source, Source) else source_at(source)
    header = read_header(source)
    with naming(source.path):
        data = header.load().reshape(header.shape)
        data = data if np.isfinite([data.min(), data.max()]).all() else np.nan_to_num(data, posinf=0, neginf=0)
    return Volume(data if header.shape[3] > 1 else data[..., 0], header.affine)


def read_header(source: Source) -> Header:
    """Raises InputError unless the headers describe a complete volume within the limits."""
    path = source.path
    with naming(path):
        if not suffix_of(path):
            stack = stack_series(source.files, path)
            header = Header(stack.shape, stack.affine, stack.read, stack=stack)
        else:
            header = _nrrd_header(path) if suffix_of(path) in (".nrrd", ".nhdr") else _nibabel_header(path)
    size = " × ".join(map(str, header.shape))
    space, frames = (*header.shape, 1, 1)[:3], [n for n in header.shape[3:] if n != 1] or [1]
    if len(frames) > 1 or min(header.shape, default=0) < 1:
        raise InputError(f"{path}: {size} voxels is not a volume or a series of volumes.")
    if not np.isfinite(header.affine).all() or np.linalg.matrix_rank(header.affine[:3, :3]) < 3:
        raise InputError(f"{path}: its header gives no valid voxel size and orientation. Convert it again.")
    _check_size(path, header.shape)
    extent = (np.linalg.norm(header.affine[:3, :3], axis=0) * space).max()
    if extent > MAX_EXTENT_MM:
        raise InputError(f"{path}: its header makes it {extent / 1000:.0f} m wide. Correct its voxel size or units.")
    return replace(header, shape=(*space, *frames))


def write_volume(path: Path, data: np.ndarray, like: Source) -> None:
    """Write NIfTI on the grid of `like`. The header is fresh: only the geometry is copied."""
    header = read_header(like)
    if data.shape[:3] != header.shape[:3]:
        raise ValueError(f"data must lie on the grid of {like.path}, {header.shape[:3]}; received {data.shape}")
    kinds = (np.uint8, np.int16, np.int32) if data.dtype.kind in "biu" else ()
    kind = next((k for k in kinds if np.iinfo(k).min <= data.min() and data.max() <= np.iinfo(k).max), np.float32)
    image = nib.Nifti1Image(data.astype(kind), header.affine)
    if header.nifti is None:
        image.set_qform(header.affine, "scanner")
        image.set_sform(header.affine, "scanner")
        image.header.set_xyzt_units("mm")
    else:
        image.header.set_zooms((*header.nifti["pixdim"][1:4], *image.header.get_zooms()[3:]))
        image.set_qform(*header.nifti.get_qform(coded=True))
        image.set_sform(*header.nifti.get_sform(coded=True))
        image.header.set_xyzt_units(_unit(header.nifti))
    with whole(path) as draft:
        image.to_filename(draft)


def suffix_of(path: Path) -> str:
    """The ending that makes this a volume file, or "" for a folder, a DICOM file or anything else."""
    suffix = next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")
    if suffix == ".img" and path.is_file() and dicom.is_dicom(path):  # some PET scanners name their slices so
        return ""
    return "" if suffix and path.is_dir() else suffix


def files_of(path: Path) -> tuple[Path, ...]:
    """The files that hold one volume, its header first."""
    suffix = suffix_of(path)
    if suffix.startswith((".hdr", ".img")):
        with suppress(nib.filename_parser.TypesFilenamesError):
            parts = [Path(str(part.filename)) for part in nib.Spm2AnalyzeImage.filespec_to_file_map(path).values()]
            return tuple(sorted((part for part in parts if part.exists()), key=str)) or (path,)
    if suffix == ".nhdr":
        with suppress(InputError), naming(path):  # a damaged header fails by name when it is read
            fields = nrrd.read_header(str(path))
            return path, path.parent / fields.get("data file", fields.get("datafile"))
    return (path,)


def source_at(path: Path) -> Source:
    """The volume in a file, the series that a DICOM file belongs to, or the one series in a folder."""
    if suffix_of(path):
        return replace(Source.of_file(path), files=files_of(path))
    with naming(path):
        folder = path if path.is_dir() else path.parent
        files = sorted(file for file in folder.iterdir() if not file.name.startswith(".") and file.is_file())
        wanted = path.is_dir() or dicom.is_dicom(path)
        found = [series for series in find_series(files if wanted else []) if path in (folder, *series)]
    if not found:
        raise InputError(f"{path}: not a NIfTI, Analyze, MGZ or NRRD file, or a DICOM series.")
    if len(found) > 1:
        firsts = ", ".join(series[0].name for series in found)
        raise InputError(f"{path}: holds {len(found)} DICOM series. Name a file of the one to use: {firsts}.")
    return Source(Source.of_file(path).id, path, found[0])


def _check_size(path: Path, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        size = " × ".join(map(str, shape))
        raise InputError(f"{path}: {size} voxels is past the limit of {MAX_VOXELS:,}. Crop or resample it.")


def _unit(header: nib.Nifti1Header) -> str:
    # get_xyzt_units also decodes the time unit, and fails on the invalid ones that some converters write.
    return str(nib.nifti1.unit_codes.label.get(int(header["xyzt_units"]) % 8, "unknown"))


def _nibabel_header(path: Path) -> Header:
    image: Any = nib.load(path)
    proxy, file = image.dataobj, Path(image.file_map["image"].filename)
    shape = tuple(map(int, proxy.shape))
    if proxy.dtype.kind not in "iuf":
        raise InputError(f"{path}: holds colours or complex numbers, not one intensity a voxel.")
    _check_size(path, shape)
    if not _holds(file, proxy.offset + math.prod(shape) * proxy.dtype.itemsize):
        raise InputError(f"{file}: the file is cut short. Copy or export it again.")
    nifti = image.header if isinstance(image.header, nib.Nifti1Header) else None
    scale = 1.0 if nifti is None else MILLIMETRES.get(_unit(nifti), 1.0)

    def load() -> np.ndarray:
        with ImageOpener(str(file)) as stream:
            layout = (shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
            data = np.asarray(ArrayProxy(stream, layout, mmap=False)).astype(np.float32)
            while stream.read(2**20):  # gzip tests its checksum only at the end, where nibabel never goes
                pass
        return data

    return Header(shape, np.diag([scale, scale, scale, 1.0]) @ image.affine, load, nifti)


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


def _nrrd_header(path: Path) -> Header:
    fields = nrrd.read_header(str(path))
    space = fields.get("space", "")
    letters = "".join(word[0] for word in space.split("-")).upper() if "-" in space else space.upper()
    if letters[:3] not in ("RAS", "LAS", "LPS") or "space directions" not in fields:
        raise InputError(
            f"{path}: its header has no anatomical space, so left and right are unknown. Save it as NIfTI."
        )
    directions = np.asarray(fields["space directions"], float)
    axes = np.argsort(np.isnan(directions).any(axis=1), kind="stable")  # frames have no direction, and go last
    signs = np.array([1.0 if letter in "RAS" else -1.0 for letter in letters[:3]])
    scale = signs * [MILLIMETRES.get(unit, 1.0) for unit in fields.get("space units", ["mm"] * 3)[:3]]
    affine = np.eye(4)
    affine[:3] = (np.vstack([directions[axes[:3], :3], fields.get("space origin", np.zeros(3))[:3]]) * scale).T
    shape = tuple(int(size) for size in fields["sizes"][axes])
    return Header(shape, affine, lambda: nrrd.read(str(path))[0].transpose(axes).astype(np.float32))
