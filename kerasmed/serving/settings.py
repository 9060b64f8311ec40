"""The settings of `kerasmed predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class PredictSettings:
    out: Path = Path("predictions")
    """The folder for predictions.csv and any masks, maps and pages."""
    flips: bool = False
    """Segmentation: average over mirror images, if the model was trained on them."""
    largest_component: Literal["auto", "on", "off"] = "auto"
    """Segmentation: keep only each class's largest part. With auto, as in training."""
