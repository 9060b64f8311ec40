"""How large a mask's structures are."""

import numpy as np

from kerasmed.tasks.segmentation.classes import Classes
from kerasmed.training.store import Arrays


def sizes(mask: np.ndarray, scan: Arrays, classes: Classes, pictures: bool) -> dict[str, float]:
    """Each structure's volume in mL or, in a picture, its area in pixels."""
    unit, voxel = ("pixels", 1) if pictures else ("ml", float(scan["voxel_ml"]))
    return {
        f"{name}_{unit}": round(int(np.isin(mask, indices).sum()) * voxel, 4)
        for name, indices in classes.structures.items()
    }
