"""Listing runs with their headline results."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from kerasmed.errors import InputError, naming
from kerasmed.evaluation.intervals import describe
from kerasmed.reports.summary import strongest
from kerasmed.setting_types import flag_of
from kerasmed.tasks import TASKS, part_of
from kerasmed.training.run_folder import Run, read_record

COLUMNS = (
    *("run", "task", "started", "state", "simulated", "patients", "metric", "value", "low", "high"),
    *("baseline", "baseline_value", "flags", "folder"),
)
_NOT_SHOWN = ("columns", "out", "models", "fold", "hardware")


def list_runs(folder: Path) -> pd.DataFrame:
    """One row for each run in the folder or below it, the oldest first."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name the one that holds your runs.")
    rows = [_row(Run(each), folder) for each in _run_folders(folder)]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"patients": "Int64"})
    return table.sort_values("started", kind="stable", ignore_index=True)


def as_lines(table: pd.DataFrame) -> Iterator[str]:
    """A few lines for each run, since its name, results and flags are too wide for one."""
    for row in table.astype(object).where(table.notna(), None).to_dict("records"):
        yield f"{row['run']}  ({row['started']:%Y-%m-%d %H:%M}, {row['state']})"
        if row["metric"]:
            patients = "patient" if row["patients"] == 1 else "patients"
            if row["simulated"]:
                patients = f"simulated {patients}"
            yield f"  {row['metric']} {describe(row)} on {row['patients']} {patients}"
        if row["baseline"]:
            yield f"  best baseline: {row['baseline']}, {row['baseline_value']:.3f}"
        if row["flags"]:
            yield f"  {row['flags']}"


def _run_folders(folder: Path) -> Iterator[Path]:
    """A study's experiments, and a folder's earlier runs, are part of the run that holds them."""
    if (folder / "settings.json").is_file():
        yield folder
        return
    for each in sorted(folder.glob("[!.]*")):
        if (each.is_dir() and not each.is_symlink()) or (each / "settings.json").is_file():
            yield from _run_folders(each)


def _row(run: Run, root: Path) -> dict[str, Any]:
    path = run.folder / "settings.json"
    row = {
        "run": root.resolve().name if run.folder == root else run.folder.relative_to(root).as_posix(),
        "started": datetime.fromtimestamp(round(path.stat().st_mtime)),
        "folder": run.folder,
    }
    try:
        record = read_record(path)
        with naming(run.folder):
            settings = record["settings"]
            row["task"] = record["task"]
            row["simulated"] = bool(settings.get("simulated") or not settings.get("data"))
            row["flags"] = _flags(record["task"], settings)
            return row | _results(run)
    except InputError:  # one damaged run should not hide the others
        return row | {"state": "cannot be read"}


def _results(run: Run) -> dict[str, Any]:
    if not (run.folder / "metrics.json").exists():
        return {"state": "unfinished"}
    record = run.metrics
    if "experiments" in record:
        return {"state": f"a study of {len(record['experiments'])} rows"}

    metric = record["headline"]
    state = "finished" if (run.folder / "model.json").exists() else "not yet exported"
    results = {"state": state, "patients": record["patients"], "metric": metric, **record["metrics"][metric]}
    values = {name: row[metric]["value"] for name, row in record["baselines"].items() if metric in row}
    if baseline := strongest(values, metric):
        results |= {"baseline": baseline, "baseline_value": values[baseline]}
    return results


def _flags(task: str, settings: Mapping[str, Any]) -> str:
    """The settings that are not the task's defaults, as they would be typed."""
    words = []
    for field in fields(part_of(task, "settings")) if task in TASKS else ():
        value = settings.get(field.name)
        values = value if isinstance(value, list) else [value]
        if field.name in _NOT_SHOWN or value is None or field.default in (value, tuple(values)):
            continue
        if isinstance(value, bool):
            words.append(flag_of(field.name, value))
        elif field.name in ("builder", "loss"):
            words.append(f"(own {field.name})")
        else:
            words.append(shlex.join([flag_of(field.name), *map(str, values)]))
    return " ".join(words)
