"""The threshold of a mask, and what it promises about false positives in a new scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerasmed.tasks.anomaly.cleanup import without_small_parts
from kerasmed.tasks.anomaly.space import CEILING

CONFIDENCE = 0.9
FEWEST_TO_PROMISE = 9  # people: a new one lies above the highest of nine one time in ten
_BISECTIONS = 13


@dataclass(frozen=True)
class Threshold:
    value: float
    is_promised: bool

    @classmethod
    def of(cls, limits: Sequence[float], *, are_unseen_and_healthy: bool) -> "Threshold":
        """From each person's `limit_of`. A new healthy person's limit is as likely to have any rank among them."""
        if not are_unseen_and_healthy or len(limits) < FEWEST_TO_PROMISE:
            return cls(float(np.median(limits)), is_promised=False)
        rank = math.ceil(round(CONFIDENCE * (len(limits) + 1), 9))
        return cls(sorted(limits)[rank - 1], is_promised=True)


def limit_of(heat: np.ndarray, least_voxels: float, most_flagged: float) -> float:
    """The lowest threshold at which one scan's mask, rid of its small parts, holds at most so many voxels."""
    low, high = 0.0, CEILING
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if np.count_nonzero(without_small_parts(heat > middle, least_voxels)) > most_flagged:
            low = middle
        else:
            high = middle
    return high


def promise_in_words(false_positive_rate: float, is_promised: bool) -> str:
    rate = f"{100 * false_positive_rate:g}%"
    if is_promised:
        return (
            f"The threshold is a conformal bound: a new healthy scan from the same source has at most {rate} of its "
            f"brain flagged, with a probability of at least {CONFIDENCE:.0%}."
        )
    return (
        f"The threshold flagged {rate} of the healthy tissue in the median person that it was set on. Nothing is "
        f"promised for a new scan: that takes {FEWEST_TO_PROMISE} healthy validation people."
    )
