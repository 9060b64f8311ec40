"""How large a network, window and batch each class of machine is given."""

import shutil
from dataclasses import dataclass
from typing import Literal

import joblib

from kerasmed.startup import start_tensorflow

HardwareName = Literal["laptop", "workstation", "gpu"]

MANY_CORES = 12


@dataclass(frozen=True)
class Hardware:
    width: float  # times the preset's channels
    slice_sides: tuple[int, int]  # the least and the most, of a 2D window
    volume_sides: tuple[int, int]  # the same in 3D
    pixels_a_batch: int
    voxels_a_batch: int
    most_steps: int  # in an epoch


HARDWARE = {
    "laptop": Hardware(1.0, (64, 128), (32, 48), 8 * 96**2, 6 * 32**3, 100),
    "workstation": Hardware(1.5, (64, 192), (48, 64), 12 * 128**2, 4 * 48**3, 200),
    "gpu": Hardware(2.0, (64, 256), (64, 96), 16 * 192**2, 3 * 96**3, 500),
}


def detect_hardware() -> HardwareName:
    # TensorFlow is slow to import, so it is asked only where there may be a GPU for it to use.
    if shutil.which("nvidia-smi"):
        start_tensorflow()
        import tensorflow as tf

        if tf.config.list_physical_devices("GPU"):
            return "gpu"
    return "workstation" if joblib.cpu_count(only_physical_cores=True) >= MANY_CORES else "laptop"
