"""Preparing a volume (read, orient, resample, scale) against MONAI and TorchIO."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec

from benchmarks.harness import REAL_DATA, race

SPACING = 1.5


def summary(values: np.ndarray) -> np.ndarray:
    """The libraries place the new grid a fraction of a voxel apart, so the voxels agree only in distribution."""
    return np.percentile(values[::3, ::3, ::3], [50, 75, 90, 95])


def ours(path: Path) -> Callable[[], np.ndarray]:
    from kerasmed.data.cases import Source
    from kerasmed.data.volumes import read_volume
    from kerasmed.imaging.geometry import Grid, canonical, resample

    def prepare() -> np.ndarray:
        volume = canonical(read_volume(Source.of_file(path)))
        steps = SPACING / volume.spacing
        shape = tuple(np.round(volume.data.shape / steps).astype(int))
        values = resample(volume, Grid(shape, volume.affine @ from_matvec(np.diag(steps))))
        return summary((values - values.mean()) / values.std())

    return prepare


def monai(path: Path) -> Callable[[], np.ndarray]:
    from monai import transforms

    steps = [transforms.LoadImage(ensure_channel_first=True), transforms.Orientation("RAS")]
    steps += [transforms.Spacing(SPACING, dtype=np.float32), transforms.NormalizeIntensity()]
    return lambda: summary(transforms.Compose(steps)(path)[0].numpy())


def torchio(path: Path) -> Callable[[], np.ndarray]:
    import torchio as tio

    steps = tio.Compose([tio.ToCanonical(), tio.Resample(SPACING), tio.ZNormalization()], copy=False)
    return lambda: summary(steps(tio.ScalarImage(path)).numpy()[0])


def main() -> None:
    for label, pattern in {"2 mm head": "ixi/t1/*.nii.gz", "1 mm brain": "ms/flair/*.nii.gz"}.items():
        path = min(REAL_DATA.glob(pattern))
        contestants = {"ours": ours, "MONAI": monai, "TorchIO": torchio}
        race(
            f"Preparing a {label} at 1.5 mm",
            {name: partial(each, path) for name, each in contestants.items()},
            repeats=9,
            tolerance=0.05,
        )


if __name__ == "__main__":
    main()
