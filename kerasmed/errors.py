"""Errors that are shown to the user as a message, without a traceback."""

from collections.abc import Sequence


class InputError(Exception):
    """Something is wrong with the user's files or settings; the message says how to fix it."""


def raise_problems(problems: Sequence[str]) -> None:
    """Raise one error that names every problem, so that the user needs only one round of fixes."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError("\n  ".join([f"{len(problems)} problems:", *problems]))
