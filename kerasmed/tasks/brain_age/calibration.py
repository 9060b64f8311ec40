"""The last step of an age model, which is fitted to held-out predictions."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kerasmed.evaluation.bias_correction import fit_correction


class Calibration(NamedTuple):
    """Numbers or, inside the model, tensors, so that cross-validation and the export share `apply`."""

    slope: Any = 1.0
    intercept: Any = 0.0
    has_correction: Any = 0.0  # or 1
    spread_scale: Any = 1.0  # makes the spreads standard deviations of the errors
    youngest: Any = 0.0
    oldest: Any = 0.0

    @classmethod
    def fit(cls, true_ages: np.ndarray, ages: np.ndarray, spreads: np.ndarray) -> "Calibration":
        if not len(ages):
            return cls()
        standardised_errors = (ages - true_ages) / spreads.clip(1e-3)
        youngest, oldest = rounded_range(true_ages)
        plain = cls(spread_scale=np.sqrt(np.mean(np.square(standardised_errors))), youngest=youngest, oldest=oldest)
        if correction := fit_correction(true_ages, ages):
            return plain._replace(slope=correction.slope, intercept=correction.intercept, has_correction=1.0)
        return plain

    @classmethod
    def of_card(cls, details: Mapping[str, Any]) -> "Calibration":
        """For answers whose spread the model has scaled already."""
        youngest, oldest = details["ages"]
        plain = cls(youngest=youngest, oldest=oldest)
        if line := details["correction"]:
            return plain._replace(slope=line["a"], intercept=line["b"], has_correction=1.0)
        return plain

    def apply(self, age: Any, spread: Any, xp: Any) -> dict[str, Any]:
        """The model's outputs, which need no true age (Cole et al. 2018). `xp` is `numpy` or `keras.ops`."""
        return {
            "age": age,
            "corrected_age": self._possible((age - self.intercept) / self.slope, age, xp),
            "is_corrected": self.has_correction > 0,
            "spread": spread * self.spread_scale,
        }

    def answer(self, age: float, spread: float, true_age: float | None) -> dict[str, float]:
        """One case's columns of predictions.csv."""
        row = self.apply(age, spread, np)
        if true_age is not None:
            # Less what is usual at that age (Beheshti et al. 2019), which does not magnify the error as dividing does.
            corrected_delta = age - (self.slope * true_age + self.intercept)
            row["corrected_age"] = self._possible(true_age + corrected_delta, true_age, np)
            row |= {"true_age": true_age, "delta": age - true_age, "corrected_delta": corrected_delta}
        if not row.pop("is_corrected"):
            row |= {name: np.nan for name in row if name.startswith("corrected")}
        return row

    def _possible(self, corrected: Any, start: Any, xp: Any) -> Any:
        """A correction takes no age out of those that the line was fitted to, or further from them."""
        return xp.minimum(xp.maximum(corrected, xp.minimum(self.youngest, start)), xp.maximum(self.oldest, start))


def rounded_range(ages: np.ndarray) -> tuple[int, int]:
    """Rounded outwards, since the youngest and the oldest are individuals."""
    return 5 * math.floor(ages.min() / 5), 5 * math.ceil(ages.max() / 5)


def cross_calibrated(
    true_ages: np.ndarray, ages: np.ndarray, spreads: np.ndarray, folds: np.ndarray, are_controls: np.ndarray
) -> list[dict[str, float]]:
    """Each case's answer, calibrated on the other folds' controls alone."""
    calibrations = {}
    for fold in set(folds):
        others = (folds != fold) & are_controls
        calibrations[fold] = Calibration.fit(true_ages[others], ages[others], spreads[others])
    return [calibrations[fold].answer(*case) for fold, *case in zip(folds, ages, spreads, true_ages, strict=True)]
