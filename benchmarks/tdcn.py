"""Depression screening, from simulated files to a scored model, against the paper's recipe in plain PyTorch."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import kerasmed
from benchmarks.harness import measure, quiet
from kerasmed.data.screening import SPLIT_TABLES
from kerasmed.simulation.faces import write_cohort

PAPER_EPOCHS, BATCH, ALLOWANCE = 100, 8, 3


def ours(data: Path) -> Callable[[], float]:
    os.environ["KERASMED_CACHE"] = str(data.parent / "cache")
    places = {"data": data, "out": data.parent / "run", "models": data.parent / "models"}

    def work() -> float:
        with quiet():
            run = kerasmed.train("depression", **places, official_split=True, simulated=True)
        return run.metrics["metrics"]["f1"]["value"]

    return work


def read_split(data: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Failed frames are filled in, and each person's mean is removed, without which the network learns the seat."""

    def tracks(person: int) -> np.ndarray:
        files = (data / f"{person}_P" / f"{person}_CLNF_{cue}.txt" for cue in ("features", "pose"))
        tables = [pd.read_csv(file, skipinitialspace=True, na_values="-1.#IND") for file in files]
        values = pd.concat([each.iloc[:, 4:].where(each["success"] == 1) for each in tables], axis=1).ffill().bfill()
        return (values - values.mean()).to_numpy(np.float32).T

    table = pd.read_csv(data / SPLIT_TABLES[split])
    return np.stack([tracks(person) for person in table["Participant_ID"]]), table["PHQ8_Binary"].to_numpy()


def in_torch(data: Path, allowed: float) -> Callable[[], tuple[float, int, float]]:
    """Whole epochs until the time is up. Gives the F1, the epochs done, and the seconds that each took."""

    def work() -> tuple[float, int, float]:
        start = time.perf_counter()
        import torch
        from sklearn.metrics import f1_score

        from benchmarks.torch_tdcn import Tdcn

        (x, y), (test_x, test_y) = (map(torch.tensor, read_split(data, split)) for split in ("train", "test"))
        spread = x.std((0, 2), keepdim=True)
        torch.manual_seed(0)
        network, epochs, ready = Tdcn(), 0, time.perf_counter()
        optimiser = torch.optim.SGD(network.parameters(), 2e-5, momentum=0.9)
        while time.perf_counter() - start < allowed and epochs < PAPER_EPOCHS:
            for rows in torch.randperm(len(x)).split(BATCH):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(network(x[rows] / spread), y[rows]).backward()
                optimiser.step()
            epochs += 1
        each = (time.perf_counter() - ready) / epochs
        with torch.inference_mode():
            calls = torch.cat([network.eval()(batch / spread).argmax(1) for batch in test_x.split(BATCH)])
        return f1_score(test_y, calls), epochs, each

    return work


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "data")).mkdir()
        with quiet():
            write_cohort(data, 189, cues=("landmarks", "pose"), seed=1)
        own = measure(partial(ours, data), repeats=0)
        peer = measure(partial(in_torch, data, ALLOWANCE * own.seconds), repeats=0)
    f1, epochs, each = peer.output
    print("\nTDCN, from 189 simulated recordings to a test F1, imports included")
    print(f"  ours, with report and export: F1 {own.output:.3f} in {own.seconds:.0f} s, {own.gigabytes:.1f} GB")
    print(
        f"  PyTorch, stopped after {epochs} epochs: F1 {f1:.3f} in {peer.seconds:.0f} s, "
        f"{peer.seconds / own.seconds:.1f}x, {peer.gigabytes:.1f} GB"
    )
    print(
        f"  its {PAPER_EPOCHS} epochs, projected: {PAPER_EPOCHS * each:.0f} s, {PAPER_EPOCHS * each / own.seconds:.0f}x"
    )


if __name__ == "__main__":
    main()
