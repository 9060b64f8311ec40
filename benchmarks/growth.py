"""Peak memory, time and disk of the main job with ten times the cohort."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kerasmed.simulation.amyloid import write_cohort


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main() -> None:
    for patients in (24, 240):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_cohort(folder / "data", patients)
            flags = ["--data", "data", "--labels", "data/labels.csv", "--folds", "3", "--simulated", "--out", "run"]
            environment, start = os.environ | {"KERASMED_CACHE": str(folder / "cache")}, time.monotonic()
            run = subprocess.Popen(
                [sys.executable, "-m", "kerasmed", "train", "bapl", *flags], cwd=folder, env=environment
            )
            _, status, usage = os.wait4(run.pid, 0)
            assert status == 0
            print(
                f"{patients} simulated scans: {time.monotonic() - start:.0f} s, {usage.ru_maxrss / 1e6:.2f} GB; "
                f"cache {megabytes(folder / 'cache'):.0f} MB, run {megabytes(folder / 'run'):.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
