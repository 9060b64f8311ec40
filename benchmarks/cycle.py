"""Lesion detection, from simulated files to a scored model, against the paper's recipe in plain PyTorch."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import kerasmed
from benchmarks.harness import measure, quiet
from kerasmed.simulation.ageing import write_cohort

PATIENTS = 30
SLICES = 18 * 100  # the training scans', at the paper's 1.5 mm
EPOCHS = {"segmentor": 30, "generator": 15}
BATCH = 8  # a slice costs a processor the same in the paper's 128, which would need 20 GB


def ours(folder: Path) -> Callable[[], float]:
    os.environ["KERASMED_CACHE"] = str(folder / "cache")
    places = {"data": folder / "scans", "out": folder / "run", "models": folder / "models"}

    def work() -> float:
        with quiet():
            return kerasmed.train("anomaly", **places, baselines=False, simulated=True).metrics["metrics"]["auprc"][
                "value"
            ]

    return work


def torch_step(stage: str) -> Callable[[], None]:
    import torch
    from torch.nn import functional as F

    from benchmarks import torch_cycle

    layout = {"memory_format": torch.channels_last}
    network, judge = getattr(torch_cycle, stage)().to(**layout), torch_cycle.discriminator().to(**layout)
    images, tissues = (torch.rand(BATCH, channels, 128, 128).to(**layout) for channels in (1, 3))
    optimisers = {
        each: torch.optim.Adam(each.parameters(), 2e-4, (0.5, 0.999), fused=True) for each in (network, judge)
    }

    def descend(owner: torch.nn.Module, loss: torch.Tensor) -> None:
        optimisers[owner].zero_grad()
        loss.backward(inputs=list(owner.parameters()))
        optimisers[owner].step()

    def draw() -> None:
        drawn = network(tissues)
        descend(network, F.softplus(-judge(drawn)).mean() + 10 * F.l1_loss(drawn, images))
        descend(judge, (F.softplus(judge(drawn.detach())) + F.softplus(-judge(images))).mean() / 2)

    return draw if stage == "generator" else lambda: descend(network, F.cross_entropy(network(images), tissues))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        with quiet():
            write_cohort(Path(name), PATIENTS, seed=1)
        own = measure(partial(ours, Path(name)), repeats=0)
    epochs = {stage: measure(partial(torch_step, stage), repeats=3).seconds * SLICES / BATCH for stage in EPOCHS}
    whole = sum(EPOCHS[stage] * seconds for stage, seconds in epochs.items())
    print(f"\nCycle translation, from {PATIENTS} simulated heads")
    print(f"  ours, with report and export: AUPRC {own.output:.3f} in {own.seconds:.0f} s, {own.gigabytes:.1f} GB")
    print(f"  PyTorch, one epoch of each stage, projected: {sum(epochs.values()) / own.seconds:.1f}x")
    print(f"  PyTorch, training alone, projected: {whole:.0f} s, {whole / own.seconds:.0f}x")


if __name__ == "__main__":
    main()
