"""Centiloids, and the standard masks' own SUVR."""

from pathlib import Path

import numpy as np

from kerasmed.data.volumes import read_volume
from kerasmed.errors import InputError
from kerasmed.imaging import template
from kerasmed.imaging.geometry import resample

# Slope and intercept on the SUVR of the standard cortex over the whole cerebellum.
EQUATIONS = {
    "florbetaben": (153.4, -154.9),  # Rowe et al. 2017
    "flutemetamol": (121.42, -121.16),  # Battle et al. 2018
    "florbetapir": (175.0, -182.0),  # Navitsky et al. 2018
}


class StandardMasks:
    def __init__(self, folder: Path) -> None:
        self.cortex = _read(folder, "voi_ctx_2mm")
        self.cerebellum = _read(folder, "voi_WhlCbl_2mm")

    def suvr(self, uptake: np.ndarray) -> float:
        values = uptake.astype(float)
        return float(np.average(values, weights=self.cortex) / np.average(values, weights=self.cerebellum))


def centiloids(standard_suvr: float, tracer: str | None) -> float | None:
    """None unless the tracer is known and has an equation."""
    if tracer not in EQUATIONS:
        return None
    slope, intercept = EQUATIONS[tracer]
    return slope * standard_suvr + intercept


def _read(folder: Path, name: str) -> np.ndarray:
    found = sorted(folder.rglob(f"{name}.nii*"))
    if not found:
        raise InputError(f"{folder} holds no {name}.nii. --centiloid-masks needs the Centiloid Project's 2 mm regions.")
    return resample(read_volume(found[0]), template.mni_grid(), template.TO_SPM)
