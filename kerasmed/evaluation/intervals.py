"""Patient-level intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

DRAWS = 1000


@dataclass(frozen=True)
class Estimate:
    """A metric with its 95% interval. NaN means undefined."""

    value: float
    low: float
    high: float
    draws: np.ndarray = field(repr=False, compare=False)  # the same resamplings for any run on these patients

    def __str__(self) -> str:
        return describe(self.as_json())

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference between two estimates on the same patients."""
        return _from_draws(self.value - other.value, self.draws - other.draws)

    def as_json(self) -> dict[str, float | None]:
        numbers = {"value": self.value, "low": self.low, "high": self.high}
        return {key: float(number) if np.isfinite(number) else None for key, number in numbers.items()}


def describe(estimate: dict[str, float | None]) -> str:
    if estimate["value"] is None:
        return "undefined"
    if estimate["low"] is None or estimate["high"] is None:
        return f"{estimate['value']:.3f}"
    return f"{estimate['value']:.3f} ({estimate['low']:.3f} to {estimate['high']:.3f})"


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Divide, giving NaN (undefined, not 0) where the denominator is zero."""
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator))


def wilson(share: float, count: float, level: float = 0.95) -> tuple[float, float]:
    z = special.ndtri((1 + level) / 2)
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    margin = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2)) / (1 + z**2 / count)
    return max(0.0, float(centre - margin)), min(1.0, float(centre + margin))


class Bootstrap:
    """Resamples patients, so that the cases of one patient come and go together."""

    def __init__(self, patients: Sequence[str]) -> None:
        names, self._patient = np.unique(np.asarray(patients), return_inverse=True)
        self.patients = len(names)
        counts = np.random.default_rng(0).multinomial(self.patients, np.full(self.patients, 1 / self.patients), DRAWS)
        self._counts = np.vstack([np.ones(self.patients), counts]).astype(np.uint8)[:, self._patient]

    def estimate(self, statistic: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        """`statistic` takes how often each case was drawn, as (draws, cases), and gives one value a draw."""
        values = np.concatenate([statistic(part.astype(float)) for part in np.array_split(self._counts, 10)])
        return _from_draws(values[0], values[1:] if self.patients > 1 else np.full(DRAWS, np.nan))

    def mean(self, values: ArrayLike) -> Estimate:
        """The mean over patients of each one's mean over their cases. NaNs are left out."""
        known = ~np.isnan(np.asarray(values, float))
        weights = known / np.bincount(self._patient, known).clip(1)[self._patient]
        return self.estimate(lambda counts: ratio(counts @ (weights * np.where(known, values, 0)), counts @ weights))

    def share(self, hits: np.ndarray) -> Estimate:
        """The share of cases for which `hits` is true."""
        return self.score(lambda counts: counts @ hits / counts.sum(axis=1))

    def score(self, statistic: Callable[[np.ndarray], np.ndarray], among: ArrayLike | None = None) -> Estimate:
        """Estimate a score whose best is 1, resting on the cases `among`.

        Resampling a perfect score always gives a perfect score, so there Wilson's interval stands in.
        """
        found = self.estimate(statistic)
        if found.low != found.high or found.value not in (0, 1):
            return found
        patients = self.patients if among is None else len(set(self._patient[np.asarray(among)]))
        return Estimate(found.value, *wilson(found.value, patients), found.draws)


def _from_draws(value: float, draws: np.ndarray) -> Estimate:
    defined = draws[np.isfinite(draws)]
    low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
    return Estimate(float(value), float(low), float(high), draws)
