"""A simulated cohort for segmentation: short-axis MRI of a schematic heart among other organs."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage

from kerasmed.data.tables import write_table
from kerasmed.files import write_json

NAMES = {0: "background", 1: "right ventricle", 2: "myocardium", 3: "left ventricle"}


def simulate_hearts(folder: Path, patients: int) -> None:
    """Write images/, masks/, the table labels.csv, and a dataset.json that names the labels."""
    rows = []
    for number in range(1, patients + 1):
        row = {"patient": f"sim{number:03}"}
        image, mask, affine = heart(np.random.default_rng(number))
        for column, voxels in (("image", image), ("mask", mask)):
            row[column] = f"{column}s/{row['patient']}.nii.gz"
            (folder / f"{column}s").mkdir(exist_ok=True)
            nib.Nifti1Image(voxels, affine).to_filename(folder / row[column])
        rows.append(row)
    write_table(folder / "labels.csv", pd.DataFrame(rows))
    write_json(folder / "dataset.json", {"modality": {"0": "MRI"}, "labels": NAMES})


def heart(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An image, its mask and their affine. Size, pose, voxel size, shading and intensity scale all vary."""
    shape, step = (*rng.integers(42, 49, 2), 6), rng.uniform(2.8, 3.2)
    rows, columns, slices = np.indices(shape)
    x, y = ((index - side / 2) * step + rng.uniform(-12, 12) for index, side in ((rows, shape[0]), (columns, shape[1])))
    taper = np.sqrt(1 - (slices / 7) ** 2)  # towards the apex
    cavity, wall, angle = rng.uniform(15, 24) * taper, rng.uniform(7, 11), rng.uniform(-0.7, 0.7)
    radius = np.hypot(x, y * rng.uniform(0.9, 1.1))
    towards, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    right = np.hypot(towards - cavity - wall / 2, across * 0.75) < rng.uniform(18, 24) * taper
    mask = np.select([radius < cavity, radius < cavity + wall, right], [3, 2, 1]).astype(np.uint8)

    def field(width: float) -> np.ndarray:
        smooth = ndimage.gaussian_filter(rng.normal(size=shape), (width, width, 1.5))
        return smooth / smooth.std()

    organs = np.array([0.1, 0.45, 0.85])[np.digitize(field(3), [-0.5, 1.2])]  # some as bright as blood
    tissue = np.where(mask > 0, np.array([0, 0.85, 0.3, 0.9])[mask], organs)
    image = ndimage.gaussian_filter(tissue, (0.6, 0.6, 0)) * np.exp(0.12 * field(12)) + rng.normal(0, 0.05, shape)
    return (np.abs(image) * rng.uniform(200, 2000)).astype(np.float32), mask, np.diag([step, step, 10, 1])
