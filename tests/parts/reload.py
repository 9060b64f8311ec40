"""Loads each model in a folder, with nothing but `import kerasmed`, and checks what it predicts and scores."""

import pickle
import sys
from pathlib import Path

import numpy as np

import kerasmed  # noqa: F401

assert "keras" not in sys.modules
import keras  # noqa: E402

for path in sorted(Path(sys.argv[1]).glob("*.keras")):
    x, y, outputs, loss = pickle.loads(path.with_suffix(".pickle").read_bytes())
    model = keras.models.load_model(path)
    model.run_eagerly = True  # one batch is not worth a graph
    for found, expected in zip(keras.tree.flatten(model.predict(x, verbose=0)), outputs, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4, err_msg=path.stem)
    np.testing.assert_allclose(model.evaluate(x, y, verbose=0, return_dict=True)["loss"], loss, rtol=1e-3)
    print(path.stem)
