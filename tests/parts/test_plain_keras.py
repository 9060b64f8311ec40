"""The public builders, blocks and losses, used as any of Keras's own."""

import doctest
import inspect
import os
import pickle
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import kerasmed
from kerasmed.progress import console
from tests.parts import cases

HERE = Path(__file__).parent
PUBLIC = {
    f"{module.__name__.removeprefix('kerasmed.')}.{name}": getattr(module, name)
    for module in (kerasmed.layers, kerasmed.losses, kerasmed.models, kerasmed.pipelines)
    for name in module.__all__
}


def run(script, *arguments, **environment):
    command = [sys.executable, HERE / script, *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_every_public_part_is_among_the_cases():
    source = inspect.getsource(cases)
    assert not [name for name in PUBLIC if f"{name}(" not in source and not name.startswith("pipelines.")]


def test_every_part_learns_and_gives_equal_outputs_in_a_new_process(tmp_path):
    for make in cases.CASES:
        model, _, x, y = case = cases.compiled(make)
        first, *_, last = cases.train(case, epochs=10)
        assert last < first, make.__name__

        model.save(tmp_path / f"{make.__name__}.keras")
        outputs = model(keras.tree.map_structure(keras.ops.convert_to_tensor, x), training=False)
        loss = float(model.compute_loss(x, keras.tree.map_structure(keras.ops.convert_to_tensor, y), outputs))
        expected = (x, y, [each.numpy() for each in keras.tree.flatten(outputs)], loss)
        (tmp_path / f"{make.__name__}.pickle").write_bytes(pickle.dumps(expected))
    assert run("reload.py", tmp_path) == sorted(make.__name__ for make in cases.CASES)


def test_every_part_learns_on_the_pytorch_back_end():
    pytest.importorskip("torch")
    assert run("cases.py", KERAS_BACKEND="torch") == ["torch"]


@pytest.fixture
def mixed_precision():
    keras.config.set_dtype_policy("mixed_float16")
    yield
    keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize("make", cases.CASES, ids=lambda make: make.__name__)
def test_a_clone_takes_a_weighted_step_in_mixed_precision(make, mixed_precision):
    model, loss, x, y = make()
    clone = keras.models.clone_model(model)
    assert clone.count_params() == model.count_params()
    if len(model.outputs) == 1:
        assert clone.output.dtype == "float32"

    clone.compile("sgd", loss, run_eagerly=True, auto_scale_loss=False)
    before = clone.get_weights()
    weights = keras.tree.map_structure(lambda each: cases.RNG.uniform(0.5, 1, each.shape[:-1] or len(each)), y)
    assert np.isfinite(clone.train_on_batch(x, y, sample_weight=weights, return_dict=True)["loss"])
    changes = [np.abs(new - old).max() for new, old in zip(clone.get_weights(), before, strict=True)]
    assert np.isfinite(changes).all() and max(changes) > 0


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_gives_arguments_and_an_example_that_runs(name, monkeypatch):
    monkeypatch.setattr(console, "quiet", True)
    part = PUBLIC[name]
    assert not [each for each in inspect.signature(part).parameters if f"{each}: " not in part.__doc__]
    assert "Shapes:" in part.__doc__ or name.endswith("Design")

    names = {"keras": keras, "kerasmed": kerasmed, "np": np, **vars(getattr(kerasmed, name.split(".")[0]))}
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(part.__doc__, names, name, None, 0))
    assert result.attempted and not result.failed
