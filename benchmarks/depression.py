"""The default beside the regression, on three kinds of simulated signal: depression FOLDER [SIGNAL ...]."""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.harness import quiet
from kerasmed.simulation.faces import RATE, simulate_tracks, write_cohort
from kerasmed.tasks.depression.settings import DepressionSettings
from kerasmed.tasks.depression.task import DepressionTask
from kerasmed.training.road import Road

PITCH = 3  # among the pose's channels


def level(positive, frames, rng):
    """The head is held 0.3 radians lower, where people differ by 0.12."""
    tracks = simulate_tracks(False, frames, rng)
    tracks["pose"][:, PITCH] += 0.3 * positive
    return tracks


def events(positive, frames, rng):
    """Nods of half a second and 0.3 radians: five in a recording on average, against one in every second recording."""
    tracks = simulate_tracks(False, frames, rng)
    moments = np.zeros(frames)
    moments[rng.integers(frames, size=rng.poisson(5 if positive else 0.5))] = 1
    tracks["pose"][:, PITCH] += 0.3 * ndimage.convolve1d(moments, np.hanning(RATE // 2))
    return tracks


SIGNALS = {"tempo": simulate_tracks, "level": level, "events": events}


def run(folder: Path, signal: str) -> None:
    if not (data := folder / signal).exists():
        data.mkdir(parents=True)
        write_cohort(data, DepressionTask.simulated_patients, cues=("landmarks", "pose"), person=SIGNALS[signal])
    for seed in (0, 1, 2):
        settings = DepressionSettings(data=data, simulated=True, seed=seed, out=folder / f"{signal}-{seed}")
        with quiet():
            road = Road.prepare(DepressionTask(settings))
            road.cross_validate()
            results = road.evaluate()
        scores = {"model": results.metrics["f1"], "network": results.metrics["f1_network"]}
        scores["regression"] = results.baselines["summary_statistics"]["f1"]
        listed = ", ".join(f"{name} {score.value:.3f}" for name, score in scores.items())
        print(f"Simulated {signal}, seed {seed}: F1 of the {listed}. {results.wording.finding}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[2:] or SIGNALS:
        run(Path(sys.argv[1]), name)
