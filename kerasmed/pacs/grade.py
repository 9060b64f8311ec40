"""What a model adds to an amyloid report."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Grade:
    model: str  # its name and version
    is_simulated: bool
    grade: str
    probabilities: Mapping[str, float]
