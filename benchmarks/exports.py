"""Each task's SavedModel against a plain `model.export()` of its model.keras."""

import tempfile
import time
from pathlib import Path

import numpy as np

import kerasmed
from kerasmed.serving import layout
from kerasmed.startup import start_tensorflow
from tests.conftest import TINY

ROUNDS = 30


def compare(version: Path) -> str:
    """The two take turns in one process, since they differ by less than two processes do."""
    start_tensorflow()
    import keras
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as plain, np.load(version / layout.EXAMPLE) as example:
        model = keras.models.load_model(version / "model.keras")
        inputs = {name: tf.constant(example[f"input/{name}"]) for name in model.input}
        model.export(plain, verbose=False)
        loaded = [tf.saved_model.load(str(folder)) for folder in (version, plain)]
    ours, theirs = (each.serve(inputs) for each in loaded)
    for name, values in ours.items():
        if values.dtype.is_floating:
            np.testing.assert_allclose(values, theirs[name], atol=1e-5)
    seconds = np.zeros((ROUNDS, 2))
    for place in np.ndindex(seconds.shape):
        start = time.perf_counter()
        loaded[place[1]].serve(inputs)
        seconds[place] = time.perf_counter() - start
    first, second = np.median(seconds, axis=0)
    return f"ours {1000 * first:.1f} ms, plain {1000 * second:.1f} ms, {second / first:.2f}x"


def main() -> None:
    models = {task: kerasmed.train(task, models="runs/tiny", **settings).model for task, settings in TINY.items()}
    print("\nOne case through the SavedModel")
    for task, version in models.items():
        print(f"  {task:<14} {compare(version)}", flush=True)


if __name__ == "__main__":
    main()
