"""MINC 1 and 2."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from kerasmed.data.formats.header import Header, check_size


def read_header(path: Path) -> Header:
    image: Any = nib.load(path)
    check_size(path, image.shape)
    axes = np.roll(range(image.ndim), 3)  # MINC stores time first

    def load() -> np.ndarray:
        return np.asarray(image.dataobj, np.float32).transpose(axes)

    def step() -> float:
        """MINC spreads an image's range over its integer type, so even labels are stored inexactly."""
        stored = image.get_data_dtype()
        return 0.0 if stored.kind == "f" else float(np.ptp(load())) / (2 ** (8 * stored.itemsize) - 1)

    return Header(tuple(int(image.shape[axis]) for axis in axes), image.affine, load, step=step)
