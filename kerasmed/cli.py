"""The `kerasmed` command."""

import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import tyro
from tyro.conf import OmitArgPrefixes, Positional

from kerasmed import api
from kerasmed.errors import InputError
from kerasmed.serving.settings import PredictSettings
from kerasmed.tasks import TASKS, part_of


def _train(arguments: Sequence[str]) -> int:
    """TASK [flags]: cross-validate, report and export"""
    task = arguments[0] if arguments else ""
    settings = tyro.cli(
        part_of(task, "settings"),
        args=arguments[1:],
        prog=f"kerasmed train {task}",
        config=[tyro.conf.FlagCreatePairsOff],
    )
    api.train(task, **vars(settings))
    return 0


def _predict(arguments: Sequence[str]) -> int:
    """MODEL INPUT: answer for a file or a folder"""

    def run(model: Positional[Path], scans: Positional[Path], settings: OmitArgPrefixes[PredictSettings]) -> int:
        table = api.predict(model, scans, **vars(settings))
        print(table.to_string(index=False, na_rep=""))
        return int((table["problem"] != "").any())

    return tyro.cli(run, args=arguments, prog="kerasmed predict")


COMMANDS: dict[str, Callable[[Sequence[str]], int]] = {"train": _train, "predict": _predict}


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command not in COMMANDS:
        print("\n".join(f"kerasmed {name} {run.__doc__}" for name, run in COMMANDS.items()))
        print(f"\nTasks: {', '.join(TASKS)}. Add --help to any command for its flags.")
        return 0 if command in ("-h", "--help") else 2
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return COMMANDS[command](rest)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        return 130
