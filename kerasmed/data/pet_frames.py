"""Choosing the frames of a PET scan that show amyloid, and saying which they are."""

from dataclasses import dataclass

import numpy as np

from kerasmed.data.pet_record import DAY, Record
from kerasmed.data.tracers import AMYLOID_TRACERS, UNKNOWN_TRACER, Tracer

WINDOW_MINUTES = 20
NOT_RECORDED = "the time after injection is not recorded"


@dataclass(frozen=True)
class Frames:
    """The frames that are averaged into the late image."""

    weights: np.ndarray  # each frame's share; all zero for an early-phase scan
    is_timed: bool  # whether the header gives the time after injection
    description: str  # as in "frames 3 to 6, 50 to 70 minutes after injection"


def late_frames(record: Record, count: int) -> Frames:
    if not has_frame_times(record):
        return _untimed(record, np.ones(count))
    starts, durations = _in_minutes(record)
    tracer = AMYLOID_TRACERS.get(record.tracer.amyloid or "", UNKNOWN_TRACER)

    delay = _minutes_since_injection(record)
    if delay is not None:
        starts = starts + delay
        weights = _window(starts, durations, tracer)
        if not weights.any():
            return Frames(weights, True, f"no frame begins {tracer.earliest:g} minutes or more after injection")
        return Frames(weights, True, f"{_numbers(weights)}, {_span(starts, durations, weights)} after injection")

    if _follows_a_bolus(durations):
        weights = _window(starts, durations, tracer)
        if not weights.any():
            reason = f"its short first frames follow the injection, and none begins {tracer.earliest:g} minutes later"
            return Frames(weights, False, reason)
    elif starts[-1] + durations[-1] > 2 * WINDOW_MINUTES:  # only a scan that begins at the injection is so long
        weights = _window(starts, durations, tracer._replace(earliest=0))
    else:
        return _untimed(record, durations)
    used = f"{_numbers(weights)}, {_span(starts, durations, weights)} into the scan"
    return Frames(weights, False, f"{used}; {NOT_RECORDED}, so the scan is taken to begin with it")


def has_frame_times(record: Record) -> bool:
    return len(record.starts) > 0 and bool((np.diff(record.starts) > 0).all())


def _untimed(record: Record, weights: np.ndarray) -> Frames:
    if record.called_early:
        return Frames(0 * weights, False, "its description calls it early or perfusion")
    return Frames(weights, False, NOT_RECORDED if len(weights) == 1 else f"{_numbers(weights)}; {NOT_RECORDED}")


def _in_minutes(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """The starts, counted from the first, and the durations. Where these are unknown, a frame lasts until the next."""
    starts, durations = (record.starts - record.starts[0]) / 60, record.durations / 60
    if not (durations > 0).all():
        gaps = np.diff(starts)
        durations = np.append(gaps, gaps[-1] if len(gaps) else 1e-3)
    return starts, durations


def _minutes_since_injection(record: Record) -> float | None:
    """At the first frame's start."""
    if record.injection is None:
        return None
    minutes = ((record.starts[0] - record.injection + DAY / 2) % DAY - DAY / 2) / 60
    return float(minutes) if -10 <= minutes <= 300 else None  # else a placeholder, or a clock that was never set


def _follows_a_bolus(durations: np.ndarray) -> bool:
    """Frames of a minute or less that grow longer are chosen only to catch the tracer's arrival."""
    return len(durations) > 2 and durations[:2].max() <= 1 and durations[-1] >= 2 * durations[:2].min()


def _window(starts: np.ndarray, durations: np.ndarray, tracer: Tracer) -> np.ndarray:
    """The durations of the frames in the tracer's standard window, which slides to where there are late frames."""
    late = starts >= tracer.earliest
    if not late.any():
        return np.zeros(len(starts))
    last_begin = starts[-1] + durations[-1] - WINDOW_MINUTES
    begin = max(starts[late].min(), min(tracer.window, last_begin))
    distance = np.where(late, np.abs(starts + durations / 2 - begin - WINDOW_MINUTES / 2), np.inf)
    return durations * (distance <= max(WINDOW_MINUTES / 2, distance.min()))


def _numbers(weights: np.ndarray) -> str:
    first, last = np.flatnonzero(weights)[[0, -1]] + 1
    if len(weights) == 1:
        return "one frame"
    return f"frame {first}" if first == last else f"frames {first} to {last}"


def _span(starts: np.ndarray, durations: np.ndarray, weights: np.ndarray) -> str:
    first, last = np.flatnonzero(weights)[[0, -1]]
    begin, end = round(starts[first]), round(starts[last] + durations[last])
    return f"{begin} minutes" if begin == end else f"{begin} to {end} minutes"
