"""Timing ours and its peers in turn, on the same inputs and cores."""

import io
import multiprocessing
import os
import resource
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from kerasmed.startup import keep_freed_memory, start_tensorflow

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"

Contestant = Callable[[], Callable[[], Any]]
"""Sets up, untimed, and returns the work. It runs in a process of its own, so it imports its own framework."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float  # the process's peak, with its libraries
    output: Any  # of the first call


def race(
    work: str,
    contestants: Mapping[str, Contestant],
    *,
    repeats: int = 5,
    tolerance: float | None = 1e-4,
    gigaflop: float | None = None,
) -> dict[str, Timing]:
    """Print each contestant's median time, and its ratio to the first, which is ours.

    Args:
        repeats: timed calls after one to warm up. With 0, the first call is timed.
        tolerance: how far outputs may differ, relative to the largest. None where they are scores to be printed.
        gigaflop: the arithmetic in one call, to print the rate reached.
    """
    timings = _in_turns(contestants, repeats)
    ours = next(iter(timings.values()))
    print(f"\n{work}")
    for name, timing in timings.items():
        if tolerance is not None:
            gap = np.abs(np.subtract(timing.output, ours.output)).max() / np.abs(ours.output).max()
            if not gap <= tolerance:
                raise AssertionError(f"{name} differs from ours by {gap:.2g}, over {tolerance:g}.")
        remark = f"{timing.output}" if tolerance is None else f"agrees to {gap:.0e}"
        rate = f"  {rate_of(gigaflop, timing.seconds)}" if gigaflop else ""
        ratio = timing.seconds / ours.seconds
        print(
            f"  {name:<34} {timing.seconds:8.3f} s {ratio:6.2f}x {timing.gigabytes:5.1f} GB{rate}  {remark}", flush=True
        )
    return timings


def rate_of(gigaflop: float, seconds: float) -> str:
    return f"{gigaflop / seconds:.0f} GFLOP/s, {gigaflop / seconds / peak_rate():.0%} of {peak_rate():.0f}"


@cache
def peak_rate() -> float:
    """The GFLOP/s of a large float32 matrix product."""
    return 54 / measure(_matrix_product, repeats=9).seconds


def _matrix_product() -> Callable[[], float]:
    start_tensorflow()
    import tensorflow as tf

    square = tf.ones((3000, 3000))
    return lambda: float((square @ square)[0, 0])


def quiet() -> redirect_stdout:
    return redirect_stdout(io.StringIO())


def measure(contestant: Contestant, repeats: int) -> Timing:
    return _in_turns({"": contestant}, repeats)[""]


def _in_turns(contestants: Mapping[str, Contestant], repeats: int) -> dict[str, Timing]:
    """One call each, round after round, since a shared machine's speed drifts by more than many differences."""
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in contestants}
        calls: dict[str, list[Timing]] = {name: [] for name in contestants}
        for _ in range(1 + repeats):
            for name, process in processes.items():
                calls[name].append(process.submit(_call, contestants[name]).result())
    return {
        name: Timing(median(call.seconds for call in later or [first]), (later or [first])[-1].gigabytes, first.output)
        for name, (first, *later) in calls.items()
    }


_work: list[Callable[[], Any]] = []  # of the one contestant in this process


def _call(contestant: Contestant) -> Timing:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    keep_freed_memory()  # for the peers too
    _work[:] = _work or [contestant()]
    start, output = time.perf_counter(), _work[0]()
    return Timing(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, output)
