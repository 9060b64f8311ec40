"""Errors that are shown to the user as a message, without a traceback."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class InputError(Exception):
    """Something is wrong with the user's files or settings; the message says how to fix it."""


def raise_problems(problems: Sequence[str]) -> None:
    """Raise one error that names every problem, so that the user needs only one round of fixes."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError("\n  ".join([f"{len(problems)} problems:", *problems]))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into a message that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = (getattr(error, "strerror", None) or str(error) or type(error).__name__).splitlines()[0]
        raise InputError(f"{path}: cannot be read ({reason.rstrip('.:')}). Copy or export it again.") from error
