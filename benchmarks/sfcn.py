"""SFCN against PyTorch and plain Keras, on the same weights: python -m benchmarks.sfcn [predict|train|export|memory]"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import measure, race

SHAPES = {1: (160, 192, 160, 1), 2: (80, 96, 80, 1)}
BATCH, RATE = 2, 0.01
LABELS = np.eye(40, dtype=np.float32)[[10, 30]]


def volumes(spacing: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).random((count, *SHAPES[spacing]), np.float32)


def gigaflop(spacing: int) -> float:
    """Of the five large convolutions, for one scan."""
    widths, voxels = (1, 32, 64, 128, 256, 256), np.prod(SHAPES[spacing])
    return sum(54 * widths[stage] * widths[stage + 1] * voxels / 8**stage for stage in range(5)) / 1e9


def write_weights(folder: Path) -> Callable[[], None]:
    def write() -> None:
        import torch

        from benchmarks.torch_sfcn import random_sfcn
        from kerasmed.models.sfcn_checkpoint import read_checkpoint

        torch.save(random_sfcn().state_dict(), folder / "sfcn.p")
        np.savez(folder / "sfcn.npz", *read_checkpoint(folder / "sfcn.p"))

    return write


def in_keras(folder: Path, spacing: int, form: str) -> Any:
    from kerasmed.models import sfcn

    network = sfcn.build_sfcn(SHAPES[spacing], bins=40, dropout=0, form=form)
    sfcn.set_weights(network, list(np.load(folder / "sfcn.npz").values()))
    return network


def in_torch(spacing: int, count: int, channels_last: bool) -> tuple[Any, Any]:
    import torch

    from benchmarks.torch_sfcn import random_sfcn

    layout = torch.channels_last_3d if channels_last else torch.contiguous_format
    x = torch.from_numpy(volumes(spacing, count)).permute(0, 4, 1, 2, 3).clone(memory_format=layout)
    return random_sfcn(dropout=0).to(memory_format=layout), x


def keras_prediction(folder: Path, form: str) -> Callable[[], np.ndarray]:
    import tensorflow as tf

    from kerasmed.layers.by_slices import with_volumes_by_slices

    network, x = in_keras(folder, 1, form), tf.constant(volumes(1, 1))
    network = network if form == "published" else with_volumes_by_slices(network)
    predict = tf.function(lambda x: tf.nn.log_softmax(network(x)))
    return lambda: predict(x).numpy()


def torch_prediction(channels_last: bool) -> Callable[[], np.ndarray]:
    import torch

    network, x = in_torch(1, 1, channels_last)
    return torch.inference_mode()(lambda: network.eval()(x).numpy())


def keras_step(folder: Path, form: str, spacing: int = 2) -> Callable[[], float]:
    import keras
    import tensorflow as tf

    from kerasmed.losses.age_bin_loss import divergence
    from kerasmed.training.learner import Minimizer

    network, x = in_keras(folder, spacing, form), tf.constant(volumes(spacing, BATCH))
    minimizer = Minimizer(keras.optimizers.SGD(RATE), network.trainable_variables)
    step = tf.function(lambda x: minimizer(lambda: tf.reduce_mean(divergence(LABELS, network(x, training=True)))))
    return lambda: float(step(x))


def torch_step(channels_last: bool) -> Callable[[], float]:
    import torch

    network, x = in_torch(2, BATCH, channels_last)
    optimizer = torch.optim.SGD(network.parameters(), RATE)

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.kl_div(network(x), torch.from_numpy(LABELS), reduction="batchmean")
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def exported(folder: Path, form: str) -> Callable[[], np.ndarray]:
    """The paper recipe's whole inference model, with its checks: as we export it, or plainly in the published form."""
    import tensorflow as tf

    from kerasmed.serving.card import Card
    from kerasmed.serving.signatures import write_saved_model
    from kerasmed.tasks.brain_age import inference, networks, preparation
    from kerasmed.tasks.brain_age.settings import BrainAgeSettings

    settings = BrainAgeSettings(recipe="paper")
    scalers = {"linear": networks.build_scaler(SHAPES[1], settings.resolved, "scaler")}
    members = dict.fromkeys(settings.members, in_keras(folder, 1, form))
    model = inference.build_inference(settings, scalers, members, np.arange(42.5, 82))
    if form == "published":
        model.export(folder / form, verbose=False)
    else:
        inputs = {"linear": {"shape": [None, *SHAPES[1][:3]], "dtype": "float32"}}
        write_saved_model(folder / form, model, Card("", "", "", True, {}, {}, {}, {}, {}, 0, {}, {}, inputs))
    loaded, x = tf.saved_model.load(folder / form), tf.constant(preparation.example_maps(1)["linear"][None])
    return lambda: loaded.serve({"linear": x})["age"].numpy()


def main(parts: list[str] | None = None) -> None:
    parts = parts or ["predict", "train", "export", "memory"]
    layouts = {"PyTorch": False, "PyTorch, channels last": True}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measure(partial(write_weights, folder), 0)
        if "predict" in parts:
            forms = {"kerasmed": "pooled", "plain Keras": "published"}
            ours = {name: partial(keras_prediction, folder, form) for name, form in forms.items()}
            peers = {name: partial(torch_prediction, last) for name, last in layouts.items()}
            race("SFCN prediction, 1 mm", ours | peers, repeats=3, gigaflop=gigaflop(1))
        if "train" in parts:
            forms = {"kerasmed": "reordered", "plain Keras": "published"}
            ours = {name: partial(keras_step, folder, form) for name, form in forms.items()}
            peers = {name: partial(torch_step, last) for name, last in layouts.items()}
            work = f"SFCN training step, 2 mm, batch {BATCH}"
            race(work, ours | peers, repeats=3, tolerance=1e-3, gigaflop=3 * BATCH * gigaflop(2))
        if "export" in parts:
            forms = {"kerasmed": "pooled", "model.export()": "published"}
            race(
                "SFCN export, 1 mm", {name: partial(exported, folder, form) for name, form in forms.items()}, repeats=3
            )
        if "memory" in parts:
            race(
                f"SFCN training step, 1 mm, batch {BATCH}",
                {"kerasmed": partial(keras_step, folder, "reordered", 1)},
                repeats=1,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
