"""Each feature through the command, the Python API and the SavedModel, on a small and a large simulated cohort.

python -m benchmarks.interfaces [study] [TASK ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import repeat, timeit

import numpy as np

import kerasmed
from benchmarks.harness import measure, quiet
from kerasmed.serving import layout
from kerasmed.startup import start_tensorflow
from kerasmed.tasks import part_of
from kerasmed.training.road import Road
from kerasmed.training.run_folder import Run
from tests.conftest import TINY, flags_of

LARGER = 3


def simulate(task: str, patients: int, folder: Path) -> dict:
    """The settings of a short run on a new cohort."""
    folder.mkdir()
    with quiet():
        part_of(task, "task")(part_of(task, "settings")()).simulate(folder, patients)
    labels = {"labels": folder / "labels.csv"} if (folder / "labels.csv").exists() else {}
    return {key: value for key, value in TINY[task].items() if key != "patients"} | {"data": folder} | labels


def features(task: str, settings: dict, call: Callable[..., object], folder: Path) -> dict[str, float]:
    """`check` starts from an empty cache and fills it for `train`."""
    scans = settings["data"] / "images" if task == "segmentation" else settings["data"]
    folder.mkdir()
    os.chdir(folder)
    os.environ["KERASMED_CACHE"] = str(folder / "cache")
    seconds = {name: timeit(partial(call, name, task, **settings, out=name), number=1) for name in ("check", "train")}
    model = Run(Path("train")).model
    return seconds | {name: timeit(partial(call, name, model, scans), number=1) for name in ("prepare", "predict")}


def command(name: str, *places: object, **settings: object) -> None:
    arguments = [sys.executable, "-m", "kerasmed", name, *map(str, places), *flags_of(settings)]
    subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)


def through_command(task: str, settings: dict, folder: Path) -> Callable[[], dict[str, float]]:
    return partial(features, task, settings, command, folder)


def through_api(task: str, settings: dict, folder: Path) -> Callable[[], dict[str, float]]:
    """In a process that has already imported TensorFlow. The report and the export are parts of `train`."""
    start_tensorflow()
    from kerasmed.serving import export

    parts = {}

    def timed(name: str, work: Callable) -> Callable:
        def run(*arguments):
            start, result = time.perf_counter(), work(*arguments)
            parts[name] = time.perf_counter() - start
            return result

        return run

    def call(name: str, *places: object, **settings: object) -> None:
        with quiet():
            getattr(kerasmed, name)(*places, **settings)

    Road.evaluate, export.write_version = timed("report", Road.evaluate), timed("export", export.write_version)
    return lambda: features(task, settings, call, folder) | parts


def through_saved_model(version: Path) -> Callable[[], dict[str, float]]:
    start_tensorflow()
    import tensorflow as tf

    def work() -> dict[str, float]:
        start, loaded = time.perf_counter(), tf.saved_model.load(str(version))
        seconds, example = {"load": time.perf_counter() - start}, np.load(version / layout.EXAMPLE)
        for size in (1, 8):
            batch = {name: example[f"input/{name}"].repeat(size, 0) for name in layout.read_card(version).inputs}
            seconds[f"batch of {size}"] = np.median(repeat(partial(loaded.serve, batch), number=1, repeat=7))
        return seconds

    return work


def show(title: str, contestant: Callable) -> None:
    seconds = measure(contestant, repeats=0).output
    print(f"  {title:<24}", ", ".join(f"{name} {value:.3g}" for name, value in seconds.items()), flush=True)


def main(words: list[str]) -> None:
    for task in [word for word in words if word != "study"] or TINY:
        print(f"\n{task}, in seconds")
        with tempfile.TemporaryDirectory() as name:
            root, small = Path(name), TINY[task]["patients"] + 1
            if "study" in words:
                settings = simulate(task, small, root / "data") | {"epochs": 1, "study": True, "out": root / "run"}
                seconds = timeit(partial(command, "train", task, **settings), number=1)
                print(f"  {small} patients, command: study {seconds:.0f}", flush=True)
                continue
            for patients in (small, LARGER * small):
                settings = simulate(task, patients, root / f"data-{patients}")
                for title, through in {"command": through_command, "API": through_api}.items():
                    show(
                        f"{patients} patients, {title}", partial(through, task, settings, root / f"{title}-{patients}")
                    )
            show("SavedModel", partial(through_saved_model, Run(root / f"API-{small}" / "train").model))


if __name__ == "__main__":
    main(sys.argv[1:])
