"""Patient-level metrics and their 95% intervals.

Resampling alone knows only the kinds of patient that it has seen, so on a few of them, or near a perfect score, it
claims certainty. Each resampling therefore gets one imagined patient, who is once as bad and once as good as can be.
For a share, that comes close to the mid-P binomial interval.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Bounds = tuple[float, float]  # the least and the most that a metric can be
Statistic = Callable[[np.ndarray], np.ndarray]  # from each case's weight, as (draws, cases), to one value a draw

UNIT: Bounds = (0, 1)
CORRELATION: Bounds = (-1, 1)
NOT_NEGATIVE: Bounds = (0, np.inf)
UNBOUNDED: Bounds = (-np.inf, np.inf)

DRAWS = 1000
# Where a metric has no bound, the imagined patient lies this many standard deviations out, as errors have long tails.
# Measuring a deviation takes enough patients.
DEVIATIONS = 10
LEAST_PATIENTS = 10


@dataclass(frozen=True)
class Estimate:
    """A metric with its 95% interval, from `low` to `high`. NaN means undefined, or withheld."""

    value: float
    draws: np.ndarray = field(repr=False, compare=False)  # the same resamplings for any run on these patients
    patients: float  # how many the metric rests on
    bounds: Bounds

    @property
    def low(self) -> float:
        return self._interval[0]

    @property
    def high(self) -> float:
        return self._interval[1]

    @property
    def withheld(self) -> str:
        """Why a defined metric has no interval, or "" if it has one."""
        if np.isnan(self.value):
            return ""
        if not self.patients:
            return "a class has no patient"
        if np.isfinite(self.bounds).all():
            return ""
        if self.patients < LEAST_PATIENTS:
            return f"under {LEAST_PATIENTS} patients"
        if np.allclose(self._defined_draws, self.value):
            return "every patient gives the same value"
        return ""

    def __str__(self) -> str:
        return describe(self.as_json())

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference between two estimates on the same patients."""
        bounds = (self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0])
        return Estimate(self.value - other.value, self.draws - other.draws, min(self.patients, other.patients), bounds)

    def as_json(self) -> dict[str, Any]:
        numbers = {"value": self.value, "low": self.low, "high": self.high}
        record: dict[str, Any] = {key: float(each) if np.isfinite(each) else None for key, each in numbers.items()}
        if self.withheld:
            record["withheld"] = self.withheld
        return record

    @cached_property
    def _defined_draws(self) -> np.ndarray:
        return self.draws[np.isfinite(self.draws)]

    @cached_property
    def _interval(self) -> tuple[float, float]:
        if np.isnan(self.value) or self.withheld:
            return np.nan, np.nan
        draws = self._defined_draws
        reach = DEVIATIONS * draws.std() * np.sqrt(self.patients)
        extremes = np.where(np.isfinite(self.bounds), self.bounds, [self.value - reach, self.value + reach])

        # One more patient's share of the whole follows Beta(1, patients), as in the Bayesian bootstrap.
        quantiles = (np.arange(len(draws)) + 0.5) / len(draws)
        share = 1 - quantiles ** (1 / self.patients)
        low, high = np.percentile(draws + share * (extremes[:, None] - draws), [2.5, 97.5]).clip(*self.bounds)
        return min(float(low), self.value), max(float(high), self.value)


class Bootstrap:
    """Resamples patients. Each counts once: their cases share one weight, and come and go together."""

    def __init__(self, patients: Sequence[str]) -> None:
        names, self._patient = np.unique(np.asarray(patients), return_inverse=True)
        count = len(names)
        drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS)
        self._counts = np.vstack([np.ones(count), drawn]).astype(np.uint8)[:, self._patient]
        self._weights = 1 / np.bincount(self._patient)[self._patient]

    def within(self, cases: np.ndarray) -> "Bootstrap":
        """The same resamplings, in which only these cases count, and each of their patients once."""
        subset = copy(self)
        kept = cases & (self._weights > 0)
        subset._weights = kept / np.bincount(self._patient, kept).clip(1)[self._patient]
        return subset

    def total(self, values: ArrayLike) -> float:
        """The sum over patients of each one's mean over their cases."""
        return float(np.sum(self._weights * np.asarray(values)))

    def patients(self, among: ArrayLike = True) -> float:
        """How many patients have a case `among` these.

        Given each case's size in a pooled metric instead, it is how many of the largest patient they add up to.
        """
        sizes = np.bincount(self._patient, self._weights * np.asarray(among))
        return round(float(sizes.sum() / sizes.max()), 6) if sizes.any() else 0.0

    def estimate(self, statistic: Statistic, bounds: Bounds = UNBOUNDED, *, patients: float | None = None) -> Estimate:
        """Estimate any statistic of weighted cases. Say how many `patients` it rests on, if that is not all."""
        values = np.concatenate([statistic(part * self._weights) for part in np.array_split(self._counts, 10)])
        return Estimate(float(values[0]), values[1:], self.patients() if patients is None else patients, bounds)

    def score(self, statistic: Statistic, among: ArrayLike = True) -> Estimate:
        """Estimate a score from 0 to 1 that rests on the cases `among` these, as `patients` takes them."""
        return self.estimate(statistic, UNIT, patients=self.patients(among))

    def mean(self, values: ArrayLike, bounds: Bounds = UNBOUNDED) -> Estimate:
        """The mean over patients of each one's mean over their cases. NaNs are left out."""
        known = ~np.isnan(np.asarray(values, float))
        filled = np.where(known, values, 0.0)
        return self.within(known).estimate(lambda weights: ratio((weights * filled).sum(1), weights.sum(1)), bounds)

    def share(self, hits: ArrayLike) -> Estimate:
        """The mean of values from 0 to 1, such as whether each case is right, or its Dice."""
        return self.mean(hits, UNIT)


def describe(estimate: Mapping[str, Any]) -> str:
    """An estimate's `as_json`, as text."""
    if estimate["value"] is None:
        return "undefined"
    value = f"{estimate['value']:.3f}"
    if "withheld" in estimate:
        return f"{value} (no interval: {estimate['withheld']})"
    if estimate["low"] is None or estimate["high"] is None:
        return value
    return f"{value} ({estimate['low']:.3f} to {estimate['high']:.3f})"


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Divide, giving NaN (undefined, not 0) where the denominator is zero."""
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator))
