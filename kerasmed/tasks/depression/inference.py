"""The exported model: a whole recording's tracks in; its class, score and score over time out."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from kerasmed.data.cues import LANDMARKS, POINTS
from kerasmed.layers.constants import names_of, weighted_sums
from kerasmed.simulation.faces import schematic_face
from kerasmed.tasks.depression.preparation import LEAST_SECONDS, has_rest, without_seating
from kerasmed.tasks.depression.settings import Recipe

_MOVEMENT = (0.01, 25)  # of the training people's; beyond these, a cue is frozen or in other units
_LEAST_LIKENESS = 0.6  # of the resting landmarks to a face, as a correlation


def about(cues: Sequence[str], recipe: Recipe) -> dict[str, str]:
    seconds = recipe.window / recipe.frame_rate
    return {
        "preparation": (
            "This is research, not a diagnosis. The model takes unbroken tracks: `kerasmed prepare MODEL RECORDING` "
            f"drops failed frames and brings the rest to {recipe.frame_rate:g} frames a second."
        ),
        **dict.fromkeys(cues, "The whole recording, of any length: the contract's channels, in OpenFace's own units."),
        "prediction": "The class. Of two, the second if the score reaches the threshold. Empty if not valid.",
        "probabilities": "One for each of the contract's classes: the mean over windows. They are not calibrated.",
        "score": "Of two classes, the second's probability; of more, the predicted class's.",
        "threshold": "The least score that is called positive. It is not used with more than two classes.",
        "window_probabilities": f"The same for each window of {seconds:.0f} s. The last is filled from the start.",
        "attention": f"The mean attention weight of each of: {', '.join(cues)}.",
        "valid": (
            f"Valid input is finite, lasts {LEAST_SECONDS} s or more, moves roughly as much as the training people's, "
            "and has landmarks in the shape of a face."
        ),
    }


def build_scalers(shapes: Mapping[str, tuple[int, int]]) -> dict[str, keras.Layer]:
    """Each cue's standardisation. Its weights are the channels' means and variances."""
    scalers = {}
    for cue, shape in shapes.items():
        scalers[cue] = layers.BatchNormalization(
            center=False, scale=False, epsilon=1e-30, trainable=False, name=f"{cue}_scaler"
        )
        scalers[cue].build((None, None, shape[1]))
    return scalers


def build_inference(
    network: keras.Model, scalers: Mapping[str, keras.Layer], classes: Sequence[str], recipe: Recipe
) -> keras.Model:
    """Give it its threshold with `set_threshold`."""
    tracks = {cue: keras.Input((None, scaler.moving_mean.shape[0]), name=cue) for cue, scaler in scalers.items()}
    frames = ops.ones_like(next(iter(tracks.values()))[:, :, 0], "int32")
    rows = _window_rows(frames, recipe)
    windows, checks = {}, [ops.sum(frames, axis=1) >= int(LEAST_SECONDS * recipe.frame_rate)]
    for cue, values in tracks.items():
        standard, valid = _standardised(cue, values, scalers[cue])
        windows[cue] = ops.take(
            ops.reshape(standard, (-1, values.shape[-1])), ops.reshape(rows, (-1, recipe.window)), 0
        )
        checks += valid
    places = _positions(ops.ones_like(rows[:, :, 0]))
    answer = {name: ops.take(values, places, axis=0) for name, values in as_dict(network(windows)).items()}
    each = ops.softmax(answer["logits"])
    probabilities = ops.mean(each, axis=1)
    threshold = layers.Dense(1, kernel_initializer="zeros", trainable=False, name="threshold")(probabilities)[:, 0]
    binary, valid = len(classes) == 2, ops.all(ops.stack(checks, axis=1), axis=1)
    score = probabilities[:, 1] if binary else ops.max(probabilities, axis=1)
    called = ops.cast(score >= threshold, "int32") if binary else ops.argmax(probabilities, axis=1)
    outputs = {
        "prediction": names_of(ops.where(valid, called, len(classes)), [*classes, ""]),
        "probabilities": probabilities,
        "score": score,
        "threshold": threshold,
        "window_probabilities": each,
        "valid": valid,
    }
    if "attention" in answer:
        outputs["attention"] = ops.mean(answer["attention"], axis=1)
    return keras.Model(tracks, outputs, name="depression")


def set_threshold(model: keras.Model, threshold: float) -> None:
    model.get_layer("threshold").bias.assign([threshold])


def as_dict(outputs: KerasTensor | Mapping[str, KerasTensor]) -> Mapping[str, KerasTensor]:
    """A user's network may give its logits alone."""
    return outputs if isinstance(outputs, Mapping) else {"logits": outputs}


def _standardised(cue: str, values: KerasTensor, scaler: keras.Layer) -> tuple[KerasTensor, list[KerasTensor]]:
    finite = ops.isfinite(values)
    shapes = without_seating(cue, ops.where(finite, values, 0.0), ops)
    shapes, start = shapes - shapes[:, :1], shapes[:, :1]  # so that a long mean loses no precision
    rest = ops.mean(shapes, axis=1, keepdims=True)
    standard = scaler(shapes - rest if has_rest(cue) else shapes + start)
    movement = ops.sqrt(ops.mean(ops.var(standard, axis=1), axis=1))
    checks = [ops.all(finite, axis=(1, 2)), movement > _MOVEMENT[0], movement < _MOVEMENT[1]]
    if cue in LANDMARKS:
        face = without_seating(cue, schematic_face().T[: values.shape[-1] // POINTS].ravel(), np)
        likeness = weighted_sums(ops.mean(start + rest, axis=1), [face / len(face)], f"{cue}_likeness")
        checks.append(likeness[:, 0] > _LEAST_LIKENESS)
    return standard, checks


def _window_rows(frames: KerasTensor, recipe: Recipe) -> KerasTensor:
    """For a batch's frames laid end to end, the rows of each recording's windows, as (batch, windows, frames)."""
    length = ops.sum(frames, axis=1, keepdims=True)
    times = ops.cumsum(ops.pad(frames, [[0, 0], [0, recipe.window - 1]], constant_values=1), axis=1) - 1
    rows = ops.mod(times, length) + _positions(frames)[:, :1]
    return ops.extract_sequences(rows[:, : recipe.window] if recipe.sampling == "first" else rows, *[recipe.window] * 2)


def _positions(ones: KerasTensor) -> KerasTensor:
    """Count through a (batch, length) array of ones. A stock layer cannot reshape to two unknown lengths."""
    length = ops.sum(ones, axis=1, keepdims=True)
    return ops.cumsum(ones, axis=1) - 1 + ops.cumsum(length, axis=0) - length
