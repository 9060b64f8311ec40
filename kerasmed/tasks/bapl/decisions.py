"""From probabilities to a grade, and to a call for review.

`xp` is `numpy` or `keras.ops`, so that the evaluation and the exported graph decide alike.
"""

from typing import Any

LEAST_CONFIDENCE = 0.8


def vote(by_slice: Any, xp: Any) -> Any:
    """The grade that most slices choose, of (scans, slices, grades). A tie goes to the higher mean probability."""
    choices = xp.where(by_slice >= xp.max(by_slice, axis=2, keepdims=True), 1.0, 0.0)
    return xp.argmax(xp.sum(choices, axis=1) + xp.mean(by_slice, axis=1) / 2, axis=1)


def confidence_in(grade: Any, probabilities: Any, xp: Any) -> Any:
    return xp.take_along_axis(probabilities, grade[:, None], axis=1)[:, 0]


def needs_review(grade: Any, probabilities: Any, suvr_grade: Any, xp: Any) -> Any:
    return xp.logical_or(confidence_in(grade, probabilities, xp) < LEAST_CONFIDENCE, xp.not_equal(grade, suvr_grade))
