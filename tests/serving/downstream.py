"""A downstream developer's program: it checks each version given against its recorded answer, without kerasmed."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

sys.modules["kerasmed"] = None  # any import of it now fails


def part(example, kind):
    return {name.removeprefix(kind): example[name] for name in example if name.startswith(kind)}


def through_a_session(folder):
    session = tf.compat.v1.Session(graph=tf.Graph())
    spec = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def["serving_default"]
    fetches = {name: each.name for name, each in spec.outputs.items()}
    return lambda inputs: session.run(fetches, {spec.inputs[name].name: values for name, values in inputs.items()})


def check(folder):
    example = np.load(folder / "assets.extra/example.npz")
    one, expected = part(example, "input/"), part(example, "output/")
    assert expected["valid"].all()
    spoilt = {name: each * np.nan if each.dtype.kind == "f" else each for name, each in one.items()}
    three = {name: np.concatenate([each, spoilt[name], each]) for name, each in one.items()}
    saved = tf.saved_model.load(str(folder))
    for model in (keras.models.load_model(folder / "model.keras"), saved.serve, through_a_session(folder)):
        for inputs, rows in ((one, [0]), (three, [0, 2])):
            answer = {name: np.asarray(values) for name, values in model(inputs).items()}
            assert np.flatnonzero(answer["valid"]).tolist() == rows
            for name, values in expected.items():
                found = answer[name][rows]
                if values.dtype.kind == "f":
                    assert np.abs(found - values).max() <= 1e-5 * max(1, np.abs(values).max()), name
                else:
                    assert (
                        np.mean((np.strings.decode(found.astype(bytes)) if found.dtype == object else found) != values)
                        < 1e-4
                    ), name


for argument in sys.argv[1:]:
    try:
        check(Path(argument))
        print(argument)
    except Exception as error:
        print(argument, repr(error), "at line", error.__traceback__.tb_next.tb_lineno, file=sys.stderr)
