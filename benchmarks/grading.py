"""Amyloid grading from raw scans, and a ResNet50's step beside plain Keras and PyTorch."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import kerasmed
from benchmarks.harness import REAL_DATA, race
from kerasmed.imaging import template
from kerasmed.weight_files import find_weights

SCAN = REAL_DATA / "amyloid/scans/florbetapir-a.nii.gz"
MASKS = REAL_DATA / "amyloid/centiloid-masks"
BATCH = 16
HEAD = np.random.default_rng(0).normal(0, 0.02, (2048, 3)).astype(np.float32)


def batch_of(size: int) -> tuple[np.ndarray, np.ndarray]:
    images = np.random.default_rng(0).random((BATCH, size, size, 3), np.float32)
    return images, np.eye(3, dtype=np.float32)[np.arange(BATCH) % 3]


def keras_network(size: int):
    import keras

    from kerasmed.models.pretrained import pretrained

    backbone, head = pretrained("resnet50", (size, size)), keras.layers.Dense(3, use_bias=False, dtype="float32")
    logits = head(keras.layers.GlobalAveragePooling2D()(backbone.output))
    head.set_weights([HEAD])
    return keras.Model({"image": backbone.input}, logits)


def our_step(size: int, mixed_precision: bool) -> Callable[[], float]:
    import keras
    import tensorflow as tf

    from kerasmed.training.learner import Learner, supervised

    step = supervised(lambda batch, logits: keras.losses.categorical_crossentropy(batch["label"], logits, True))
    learner = Learner(partial(keras_network, size), step, seed=0, mixed_precision=mixed_precision)
    batch = dict(zip(("image", "label"), batch_of(size), strict=True))
    feed = learner.feed(iter(lambda: batch, None), np.random.default_rng(0))
    return lambda: float(learner.train_on_next(feed, tf.constant(1e-4))["loss"])


def keras_step(size: int, xla: bool) -> Callable[[], float]:
    import keras

    model, (images, labels) = keras_network(size), batch_of(size)
    model.compile(keras.optimizers.Adam(1e-4), keras.losses.CategoricalCrossentropy(True), jit_compile=xla)
    return lambda: float(model.train_on_batch({"image": images}, labels))


def torch_weights():
    import torch
    from safetensors.torch import load_file

    weights = load_file(find_weights("resnet50"))
    return {k: v.contiguous(memory_format=torch.channels_last) if v.ndim == 4 else v for k, v in weights.items()}


def torch_step(size: int, bfloat16: bool) -> Callable[[], float]:
    import torch

    from benchmarks.torch_backbones import resnet50, standardise

    weights, head = torch_weights(), torch.tensor(HEAD)
    moving = [head, *(value for key, value in weights.items() if key.endswith(("weight", "bias")) and "fc" not in key)]
    optimiser = torch.optim.Adam([value.requires_grad_() for value in moving], 1e-4, fused=True)
    images, labels = map(torch.tensor, batch_of(size))

    def step() -> float:
        optimiser.zero_grad()
        with torch.autocast("cpu", enabled=bfloat16):
            features = resnet50(standardise(images), weights, training=True).mean((2, 3))
        loss = torch.nn.functional.cross_entropy(features.float() @ head, labels)
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


def our_command(folder: str) -> Callable[[], str]:
    command = [sys.executable, Path(__file__).parents[1] / "trainers/bapl.py", "--folds", "8"]
    options = {"cwd": folder, "env": os.environ | {"KERASMED_CACHE": f"{folder}/cache"}, "text": True}
    return lambda: subprocess.check_output(command, **options).splitlines()[-6]


def our_grade(folder: str) -> Callable[[], str]:
    model = f"{folder}/saved_models/bapl-simulated"
    options = {"out": f"{folder}/answers", "table_only": True, "centiloid_masks": MASKS}
    return lambda: f"SUVR {kerasmed.predict(model, SCAN, **options)['standard_suvr'][0]:.2f}"


def ants_and_torch_grade() -> Callable[[], str]:
    import ants
    import torch

    from benchmarks.torch_backbones import resnet50, standardise
    from kerasmed.simulation.amyloid import example_uptake
    from kerasmed.tasks.bapl.atlases import StandardMasks

    lps = np.diag([-1.0, -1, 1])
    origin = tuple(lps @ template.mni_grid().affine[:3, 3])
    fixed, weights, masks = (
        ants.from_numpy(example_uptake(), origin, (2.0,) * 3, lps),
        torch_weights(),
        StandardMasks(MASKS),
    )

    def grade() -> str:
        uptake = ants.registration(fixed, ants.image_read(str(SCAN)), "Affine")["warpedmovout"].numpy()
        slices = torch.tensor(uptake[:, 41:52] / uptake.max()).permute(1, 0, 2)[:, None]
        images = torch.nn.functional.interpolate(slices, 224, mode="bilinear").expand(-1, 3, -1, -1)
        with torch.inference_mode():
            resnet50(standardise(images.permute(0, 2, 3, 1).contiguous()), weights).mean((2, 3)) @ torch.tensor(HEAD)
        return f"SUVR {masks.suvr(uptake):.2f}"

    return grade


def main() -> None:
    steps = {"ours": partial(our_step, 112, False), "PyTorch": partial(torch_step, 112, False)}
    steps |= {"Keras": partial(keras_step, 112, False)}
    race("ResNet50 training step, 16 at 112², float32", steps, repeats=4, tolerance=1e-3, gigaflop=BATCH * 3 * 2.15)
    halves = {"ours": partial(our_step, 112, True), "PyTorch": partial(torch_step, 112, True)}
    race("The same in bfloat16", halves, repeats=4, tolerance=0.05, gigaflop=BATCH * 3 * 2.15)
    with tempfile.TemporaryDirectory() as folder:
        work = "96 simulated raw scans to 8 folds, report and export, with nothing cached"
        race(work, {"ours": partial(our_command, folder)}, repeats=0, tolerance=None)
        graders = {"ours": partial(our_grade, folder), "ANTsPy and PyTorch": ants_and_torch_grade}
        race("Grading one raw scan, whose published SUVR is 1.89", graders, repeats=3, tolerance=None)


if __name__ == "__main__":
    main()
