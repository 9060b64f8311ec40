"""From files to a given Dice on the validation patients, against MONAI's U-Net: time_to_dice [DATA] [SEED ...].

Both sides keep freed memory, train in bfloat16 where the processor has it, and keep each class's largest part.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import nibabel as nib
import numpy as np

from benchmarks.harness import REAL_DATA, measure, quiet
from kerasmed.data.cases import Case
from kerasmed.evaluation.segmentation import dice
from kerasmed.imaging.components import largest_component
from kerasmed.tasks.segmentation.settings import SegmentationSettings
from kerasmed.tasks.segmentation.task import SegmentationTask

Predict = Callable[[Case], np.ndarray]


@dataclass(frozen=True)
class Race:
    target: float
    scored: range  # the labels
    classes: int
    seconds: tuple[float, float]  # of the first look, and after which a side is stopped
    growth: tuple[float, float]  # of the time from one look to the next: far from the target, and near it
    window: tuple[int, int, int]  # MONAI's
    windows_a_batch: int


RACES = {
    "hippocampus": Race(0.85, range(1, 3), 3, (20, 240), (1.1, 1.04), (48, 64, 48), 2),
    "oasis": Race(0.75, range(1, 15), 20, (50, 600), (1.35, 1.1), (64, 64, 64), 2),
}


class Finished(Exception):
    pass


class Referee:
    """Called after each step. Now and then it stops the clock and scores the validation patients."""

    def __init__(self, name: str, seed: int) -> None:
        self.race = RACES[name]
        self.data = REAL_DATA / name
        self.seed = seed
        task = SegmentationTask(SegmentationSettings(data=self.data, seed=seed))
        cohort = task.read(self.data, None)
        (split,) = task.split(cohort, cohort.cases)
        self.train = [cohort.cases[index] for index in split.train]
        self.validation = [cohort.cases[index] for index in split.validation]
        self.start = time.perf_counter()
        self.due, self.most_seconds = self.race.seconds

    def __call__(self, predict: Predict) -> None:
        if (seconds := time.perf_counter() - self.start) < self.due:
            return
        reached = self.score(predict)
        if reached >= self.race.target or seconds > self.most_seconds:
            self.result = seconds, reached
            raise Finished
        print(f"{reached:.3f} at {seconds:.0f} s", end="; ", file=sys.stderr, flush=True)
        self.start = time.perf_counter() - seconds
        far, near = self.race.growth
        self.due = min(seconds * (near if reached > self.race.target - 0.06 else far), self.most_seconds)

    def score(self, predict: Predict) -> float:
        scores = []
        for case in self.validation:
            truth = np.asarray(nib.as_closest_canonical(nib.load(case.mask.path)).dataobj)
            mask = predict(case)
            scores += [dice(truth == label, largest_component(mask == label)) for label in self.race.scored]
        return float(np.mean(scores))


def ours(referee: Referee, folder: Path) -> None:
    """The default run, stopped early, and so during its first network."""
    os.environ["KERASMED_CACHE"] = str(folder / "cache")
    from kerasmed.training.road import Road

    settings = SegmentationSettings(data=referee.data, seed=referee.seed, out=folder / "run")
    road = Road.prepare(SegmentationTask(settings), deploy=False)
    trainer = road.trainer
    prepared = {each.case.id: each for each in road.cases}
    from kerasmed.tasks.segmentation.planner import make_plan
    from kerasmed.tasks.segmentation.segmenter import segment
    from kerasmed.training import fold

    models = []

    def predict(case: Case) -> np.ndarray:
        network = next(iter(trainer.networks.values()))
        plan = make_plan([prepared[each.id] for each in referee.train], trainer.classes, settings)
        models[:] = models or [network.inference(plan, trainer.classes.values)]
        network.refresh()
        return segment(prepared[case.id], plan, models[0], len(trainer.classes))

    def refereed(items, description, total):
        for item in items:
            yield item
            referee(predict)

    fold.track = refereed
    road.train()


def monai(referee: Referee, folder: Path) -> None:
    """The 3D residual U-Net of MONAI's tutorials, on cached volumes: whole, or in windows balanced by class."""
    sys.modules["tensorflow"] = None  # MONAI would spend seconds importing it
    import torch
    from monai import data, inferers, losses, transforms, utils
    from monai.networks.nets import UNet

    race, keys = referee.race, ["image", "mask"]
    utils.set_determinism(referee.seed)
    prepare = transforms.Compose(
        [
            transforms.LoadImaged(keys, ensure_channel_first=True),
            transforms.Orientationd(keys, "RAS"),
            transforms.NormalizeIntensityd("image"),
            transforms.SpatialPadd(keys, race.window, method="end"),
        ]
    )
    steps = list(prepare.transforms)
    if max(nib.load(referee.train[0].source.path).shape) > max(race.window):
        ratios = [(race.classes - 1) / 3, *[1] * (race.classes - 1)]  # a quarter lie anywhere, as ours do
        steps.append(transforms.ClassesToIndicesd("mask", num_classes=race.classes, max_samples_per_class=2000))
        steps.append(
            transforms.RandCropByLabelClassesd(
                keys, "mask", race.window, ratios, race.classes, indices_key="mask_cls_indices"
            )
        )
        steps.append(transforms.SelectItemsd(keys))
    files = [{"image": case.source.path, "mask": case.mask.path} for case in referee.train]
    cached = data.CacheDataset(files, transforms.Compose(steps), progress=False, copy_cache=False)
    batches = data.ThreadDataLoader(cached, batch_size=race.windows_a_batch, shuffle=True)

    network = UNet(3, 1, race.classes, (16, 32, 64, 128), (2, 2, 2), num_res_units=2, act="relu", norm="batch")
    network = network.to(memory_format=torch.channels_last_3d)
    loss = losses.DiceCELoss(to_onehot_y=True, softmax=True)
    optimiser = torch.optim.Adam(network.parameters(), 3e-3, fused=True)

    @torch.inference_mode()
    def predict(case: Case) -> np.ndarray:
        image = prepare({"image": case.source.path, "mask": case.mask.path})["image"].as_tensor()
        logits = inferers.sliding_window_inference(image[None], race.window, 2, network.eval(), mode="gaussian")
        voxels = np.asarray(nib.as_closest_canonical(nib.load(case.source.path)).dataobj)
        return logits.argmax(1)[0].numpy()[tuple(map(slice, voxels.shape))] * (voxels != 0)  # we skip blanks too

    while True:
        for batch in batches:
            optimiser.zero_grad()
            with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
                logits = network.train()(batch["image"].as_tensor())
            loss(logits.float(), batch["mask"].as_tensor()).backward()
            optimiser.step()
            referee(predict)


def contestant(train: Callable[[Referee, Path], None], name: str, seed: int) -> Callable[[], tuple[float, float]]:
    def work() -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as folder, quiet(), suppress(Finished):
            train(referee := Referee(name, seed), Path(folder))
        return referee.result

    return work


def run(name: str, seeds: list[int]) -> None:
    target = RACES[name].target
    print(f"\n{name}, from files to a validation Dice of {target}, imports included")
    times = {"ours": [], "MONAI": []}
    for seed in seeds:
        for side, train in (("ours", ours), ("MONAI", monai)):
            seconds, reached = measure(partial(contestant, train, name, seed), repeats=0).output
            times[side].append(seconds if reached >= target else np.inf)
            print(f"  seed {seed}, {side:<6} Dice {reached:.3f} at {seconds:.0f} s", flush=True)
    for side, each in times.items():
        middle = f"{median(each):.0f}" if median(each) < np.inf else f"over {RACES[name].seconds[1]}"
        print(f"  median, {side:<6} {middle} s")


if __name__ == "__main__":
    for name in sys.argv[1:2] or RACES:
        run(name, [int(seed) for seed in sys.argv[2:]] or [0, 1, 2])
