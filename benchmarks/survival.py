"""Each task's smallest run, killed at five random moments, against the same run left alone."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kerasmed.files import read_json
from kerasmed.training.run_folder import Run
from tests.conftest import TINY

KILLS = 5


def start(task: str, folder: Path) -> subprocess.Popen:
    """With a cache of its own, so that a kill may fall in the preparation too."""
    folder.mkdir(exist_ok=True)
    code = f"import kerasmed; kerasmed.train({task!r}, out='run', **{TINY[task]!r})"
    environment = os.environ | {"KERASMED_CACHE": str(folder / "cache")}
    return subprocess.Popen([sys.executable, "-c", code], cwd=folder, env=environment, stdout=subprocess.DEVNULL)


def milestones(folder: Path) -> int:
    """How far a run has come, which unlike the clock does not depend on what else the machine does."""
    epochs = len(list(folder.glob("run/folds/*/tensorboard/*/events*")))
    others = ("cache/prepared/[!.]*", "run/folds/*/outcomes/[!.]*", "run/metrics.json", "*/*/.draft*/saved_model.pb")
    return 4 * epochs + sum(len(list(folder.glob(pattern))) for pattern in others)


def main() -> None:
    rng = np.random.default_rng(0)
    for task in sys.argv[1:] or TINY:
        with tempfile.TemporaryDirectory() as root:
            alone, killed = Path(root, "alone"), Path(root, "killed")
            assert start(task, alone).wait() == 0
            moments = np.sort(rng.choice(np.arange(1, milestones(alone) + 1), KILLS, replace=False))
            for moment in moments:
                process, began = start(task, killed), time.monotonic()
                while process.poll() is None and (milestones(killed) < moment or time.monotonic() < began + 2):
                    time.sleep(0.05)
                time.sleep(rng.uniform(0, 0.3))
                process.kill()
                assert process.wait() < 0, "the run ended before it could be killed"
            assert start(task, killed).wait() == 0
            runs = [Run(folder / "run") for folder in (alone, killed)]
            assert len({(run.folder / "predictions.csv").read_bytes() for run in runs}) == 1
            assert read_json(runs[0].folder / "metrics.json") == runs[1].metrics
            with (
                np.load(runs[0].model / "assets.extra/example.npz") as first,
                np.load(runs[1].model / "assets.extra/example.npz") as second,
            ):
                assert all(np.array_equal(first[name], second[name]) for name in first)
            print(f"{task}: identical after kills at {np.round(moments / milestones(alone), 2)} of the way", flush=True)


if __name__ == "__main__":
    main()
