"""The settings of `kerasmed predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class PredictSettings:
    out: Path = Path("predictions")
    """The folder for predictions.csv and any masks, maps and pages."""
    server: str | None = None
    """Call TF Serving, at http://HOST:8501 or grpc://HOST:8500. MODEL is then the model's name there."""
    timeout: float = 120
    """Seconds to wait for the server."""
    table_only: bool = False
    """PET: write no page or evidence map for each scan."""
    centiloid_masks: Path | None = None
    """PET: the folder of the standard Centiloid masks, to estimate Centiloids."""
    tracer: Literal["florbetaben", "florbetapir", "flutemetamol", "pib", "nav4694"] | None = None
    """PET: the tracer, where the headers do not name it."""
    flips: bool = False
    """Segmentation: average over mirror images, if the model was trained on them."""
    largest_component: Literal["auto", "on", "off"] = "auto"
    """Segmentation: keep only each class's largest part. With auto, as in training."""
