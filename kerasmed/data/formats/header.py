"""What is known of a volume before its voxels are read, whatever its format."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from kerasmed.data.dicom_series import Stack
from kerasmed.errors import InputError

MAX_VOXELS = 2**30  # over all frames: 4 GiB in memory
MILLIMETRES = {"meter": 1000.0, "m": 1000.0, "cm": 10.0, "micron": 0.001, "microns": 0.001, "um": 0.001}


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]  # frames last; from `read_header`, always four axes
    affine: np.ndarray
    load: Callable[[], np.ndarray]
    nifti: nib.Nifti1Header | None = None
    stack: Stack | None = None
    step: Callable[[], float] = lambda: 0.0  # between neighbouring values, where the file holds scaled integers
    fields: Mapping[str, Any] = field(default_factory=dict)  # of the acquisition, named as in a BIDS sidecar
    segments: Mapping[int, str] = field(default_factory=dict)  # a mask's own names for its values


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        size = " × ".join(map(str, shape))
        raise InputError(f"{path}: {size} voxels is past the limit of {MAX_VOXELS:,}. Crop or resample it.")
