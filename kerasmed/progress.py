"""What the user sees while waiting: bars in a terminal, plain lines in a log."""

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

SECONDS_BETWEEN_LINES = 20

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeRemainingColumn(),
    console=console,
    transient=True,
    speed_estimate_period=float("inf"),  # a fold can take hours
)


def say(message: str) -> None:
    console.print(message)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the items, showing how many are done and how long the rest will take. Calls may nest."""
    return (_with_bar if console.is_terminal else _with_lines)(items, description, total)


def _with_bar(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    bar = _bars.add_task(description, total=total)
    _bars.start()
    _bars.advance(bar, 0)  # the estimate needs a first sample
    try:
        for item in items:
            yield item
            _bars.advance(bar)
    finally:
        _bars.remove_task(bar)
        if not _bars.tasks:
            _bars.stop()


def _with_lines(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    start = last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - last_line > SECONDS_BETWEEN_LINES and done < total:
            say(f"{description}: {done}/{total}, {duration((now - start) / done * (total - done))} left")
            last_line = now
