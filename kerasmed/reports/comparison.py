"""Paired differences between two runs, from the resamplings that each one saved."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from kerasmed.errors import InputError
from kerasmed.evaluation.intervals import Estimate
from kerasmed.files import read_json, whole


def write_draws(folder: Path, cohort: str, metrics: Mapping[str, Estimate]) -> None:
    """`cohort` names the patients and scans that were scored."""
    with whole(folder / "draws.npz") as draft:
        np.savez(draft, cohort=cohort, names=list(metrics), draws=[each.draws for each in metrics.values()])


def compare_runs(first: Path, second: Path) -> pd.DataFrame:
    (cohort, before), (other_cohort, after) = _read(first), _read(second)
    if cohort != other_cohort:
        raise InputError(
            f"{first} and {second} were not scored on the same scans, so they cannot be paired. "
            "With a single split, give both runs the same --seed."
        )
    rows = [
        {"metric": name, "first": before[name].value, "second": after[name].value}
        | dict(zip(("difference", "low", "high"), (after[name] - before[name]).as_json().values(), strict=True))
        for name in before
        if name in after
    ]
    is_simulated = any(read_json(folder / "metrics.json")["simulated"] for folder in (first, second))
    return pd.DataFrame(rows).assign(**({"data": "simulated"} if is_simulated else {}))


def _read(folder: Path) -> tuple[str, dict[str, Estimate]]:
    if not (folder / "draws.npz").is_file():
        raise InputError(f"{folder} is not the folder of a finished run.")
    metrics = read_json(folder / "metrics.json")["metrics"]
    with np.load(folder / "draws.npz") as saved:
        numbers = {name: np.array(list(each.values()), float) for name, each in metrics.items()}
        draws = zip(saved["names"].tolist(), saved["draws"], strict=True)
        return str(saved["cohort"]), {name: Estimate(*numbers[name], each) for name, each in draws}  # type: ignore[call-arg]
