"""The settings of `kerasmed predict`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class PredictSettings:
    out: Path = Path("predictions")
    """The folder for predictions.csv and any masks, maps and pages."""
