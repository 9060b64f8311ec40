"""The exported model: a whole recording's tracks in; its class, score and score over time out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from kerasmed.data.cues import LANDMARKS, POINTS
from kerasmed.layers.constants import weighted_sums
from kerasmed.serving.classifier import build_classifier
from kerasmed.simulation.faces import schematic_face
from kerasmed.tasks.depression.features import window_features
from kerasmed.tasks.depression.preparation import LEAST_SECONDS, has_rest, without_seating
from kerasmed.tasks.depression.recipe import Recipe
from kerasmed.tasks.depression.regression import Regression

# Movement, in the training people's spreads. Beyond these, a cue is frozen or in other units.
_LEAST_MOVEMENT = 0.01
_LEAST_RAW_MOVEMENT = 1e-4  # with the seat left in, the spread is mostly between people
_MOST_MOVEMENT = 25
_LEAST_LIKENESS = 0.6  # of the resting landmarks to a face, as a correlation


@dataclass(frozen=True)
class Inference:
    """Two models on one graph. They hold both the network and the regression, and answer with the one that is set."""

    exported: keras.Model
    held_out: keras.Model  # also gives each one's own probabilities, and the regression's features

    def set_regression(self, regression: Regression) -> None:
        self.exported.get_layer("regression").set_weights([regression.kernel, regression.bias])

    def set_choice(self, name: str, threshold: float) -> None:
        self.exported.get_layer("is_regression").bias.assign([float(name == "regression")])
        self.exported.get_layer("threshold").bias.assign([threshold])


def about(cues: Sequence[str], recipe: Recipe, answering: str) -> dict[str, str]:
    seconds = recipe.window_seconds
    return {
        "preparation": (
            "This is research, not a diagnosis. The model takes unbroken tracks: `kerasmed prepare MODEL RECORDING` "
            f"drops failed frames and brings the rest to {recipe.frame_rate:g} frames a second. "
            f"The answer is that of {answering}."
        ),
        **dict.fromkeys(cues, "The whole recording, of any length: the contract's channels, in OpenFace's own units."),
        "prediction": "The class. Of two, the second if the score reaches the threshold. Empty if not valid.",
        "probabilities": "One for each of the contract's classes, from all windows together. They are not calibrated.",
        "score": "Of two classes, the second's probability; of more, the predicted class's.",
        "threshold": "The least score that is called positive. It is not used with more than two classes.",
        "window_probabilities": f"The same for each window of {seconds:.0f} s. The last is filled from the start.",
        "attention": f"The network's mean attention weight for each of: {', '.join(cues)}.",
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
) -> Inference:
    tracks = {cue: keras.Input((None, scaler.moving_mean.shape[0]), name=cue) for cue, scaler in scalers.items()}
    frames = ops.ones_like(next(iter(tracks.values()))[:, :, 0], "int32")
    rows = _window_rows(frames, recipe)
    places = _positions(ops.ones_like(rows[:, :, 0]))
    recordings = ops.reshape(rows[:, :, 0] // ops.sum(frames, axis=1, keepdims=True), (-1,))  # of each window

    checks = [ops.sum(frames, axis=1) >= int(LEAST_SECONDS * recipe.frame_rate)]
    windows = {}
    statistics = []
    for cue, values in tracks.items():
        standard, levels, cue_checks = _standardised(cue, values, scalers[cue], recipe)
        end_to_end = ops.reshape(standard, (-1, values.shape[-1]))
        windows[cue] = ops.take(end_to_end, ops.reshape(rows, (-1, recipe.window)), axis=0)
        statistics.append(window_features(windows[cue], ops.take(levels, recordings, axis=0)))
        checks += cue_checks

    by_recording = {name: ops.take(values, places, axis=0) for name, values in as_dict(network(windows)).items()}
    network_by_window = ops.softmax(by_recording["logits"])
    by_network = ops.mean(network_by_window, axis=1)

    features = ops.take(ops.concatenate(statistics, axis=1), places, axis=0)
    logits = _frozen(features, len(classes), "regression")
    by_regression = ops.softmax(ops.mean(logits, axis=1))

    is_regression = _frozen(by_network, 1, "is_regression") > 0
    probabilities = ops.where(is_regression, by_regression, by_network)
    threshold = _frozen(by_network, 1, "threshold")[:, 0]
    if len(classes) == 2:
        score = probabilities[:, 1]
        prediction = ops.cast(score >= threshold, "int32")
    else:
        score = ops.max(probabilities, axis=1)
        prediction = ops.argmax(probabilities, axis=1)

    outputs = {
        "prediction": prediction,
        "probabilities": probabilities,
        "score": score,
        "threshold": threshold,
        "window_probabilities": ops.where(ops.expand_dims(is_regression, 1), ops.softmax(logits), network_by_window),
        "valid": ops.all(ops.stack(checks, axis=1), axis=1),
    }
    if "attention" in by_recording:
        outputs["attention"] = ops.mean(by_recording["attention"], axis=1)
    models = build_classifier(tracks, outputs, class_outputs=("prediction",), classes=classes, name="depression")
    parts = {"network": by_network, "regression": by_regression, "features": ops.mean(features, axis=1)}
    return Inference(models.exported, keras.Model(tracks, models.held_out.output | parts))


def as_dict(outputs: KerasTensor | Mapping[str, KerasTensor]) -> Mapping[str, KerasTensor]:
    """A user's network may give its logits alone."""
    return outputs if isinstance(outputs, Mapping) else {"logits": outputs}


def _frozen(x: KerasTensor, size: int, name: str) -> KerasTensor:
    """Zeros, until a fold sets the weights."""
    return layers.Dense(size, kernel_initializer="zeros", trainable=False, name=name)(x)


def _standardised(
    cue: str, values: KerasTensor, scaler: keras.Layer, recipe: Recipe
) -> tuple[KerasTensor, KerasTensor, list[KerasTensor]]:
    """A cue as the network takes it, each channel's mean, and the checks that a valid one passes."""
    is_finite = ops.isfinite(values)
    values = ops.where(is_finite, values, 0.0)
    shapes = without_seating(cue, values, ops)
    start = shapes[:, :1]
    moves = shapes - start  # so that a long mean loses no precision
    rest = ops.mean(moves, axis=1, keepdims=True)
    levels = (start + rest)[:, 0]
    is_relative = recipe.remove_seating and has_rest(cue)
    standard = scaler(moves - rest if is_relative else values)

    movement = ops.sqrt(ops.mean(ops.var(standard - standard[:, :1], axis=1), axis=1))
    least_movement = _LEAST_MOVEMENT if recipe.remove_seating else _LEAST_RAW_MOVEMENT
    checks = [ops.all(is_finite, axis=(1, 2)), movement > least_movement, movement < _MOST_MOVEMENT]
    if cue in LANDMARKS:
        face = without_seating(cue, schematic_face().T[: values.shape[-1] // POINTS].ravel(), np)
        likeness = weighted_sums(levels, [face / len(face)], f"{cue}_likeness")
        checks.append(likeness[:, 0] > _LEAST_LIKENESS)
    return standard, levels, checks


def _window_rows(frames: KerasTensor, recipe: Recipe) -> KerasTensor:
    """For a batch's frames laid end to end, the rows of each recording's windows, as (batch, windows, frames)."""
    length = ops.sum(frames, axis=1, keepdims=True)
    times = ops.cumsum(ops.pad(frames, [[0, 0], [0, recipe.window - 1]], constant_values=1), axis=1) - 1
    rows = ops.mod(times, length) + _positions(frames)[:, :1]
    if recipe.sampling == "first":
        rows = rows[:, : recipe.window]
    return ops.extract_sequences(rows, sequence_length=recipe.window, sequence_stride=recipe.window)


def _positions(ones: KerasTensor) -> KerasTensor:
    """Count through a (batch, length) array of ones. A stock layer cannot reshape to two unknown lengths."""
    length = ops.sum(ones, axis=1, keepdims=True)
    return ops.cumsum(ones, axis=1) - 1 + ops.cumsum(length, axis=0) - length
