"""The inference model: a prepared scan in; its reconstruction, heat map and mask out."""

from collections.abc import Callable, Mapping

import keras
import numpy as np
from keras import KerasTensor, ops

from kerasmed.layers.constants import frozen_einsum
from kerasmed.simulation.ageing import aged_tissues
from kerasmed.tasks.anomaly.cleanup import Cleanup
from kerasmed.tasks.anomaly.space import CEILING, Space
from kerasmed.training.learner import predicting

# From slices that run from 0 to 1, to their "reconstruction" and any other maps.
Reconstruct = Callable[[KerasTensor], dict[str, KerasTensor]]


class Detector:
    """One method's inference model. What a fold decides is held as weights, so that the model is traced once."""

    def __init__(self, reconstruct: Reconstruct, space: Space, cleanup: Cleanup) -> None:
        self.model = _build(reconstruct, space, cleanup)
        self._predict = predicting(self.model)

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: values.numpy() for name, values in self._predict(inputs).items()}

    def set_threshold(self, threshold: float) -> None:
        self._set("threshold", np.array([threshold]))

    def set_usual(self, statistics: np.ndarray) -> None:
        """Accept only scans like those with these `Space.statistics`."""
        channels = self.model.input["scan"].shape[-1]
        least_overlap, least_grey, least_sharpness = np.split(statistics.min(axis=0), [1, 1 + channels])
        _, most_grey, _ = np.split(statistics.max(axis=0), [1, 1 + channels])
        no_limit = 2  # above any overlap or sharpness
        self._set("lower_limits", np.r_[np.minimum(0.85, least_overlap - 0.05), least_grey - 0.12, least_sharpness / 2])
        self._set("upper_limits", np.r_[no_limit, most_grey + 0.15, [no_limit] * channels])

    def _set(self, name: str, values: np.ndarray) -> None:
        self.model.get_layer(name).set_weights([values[None].astype(np.float32)])


def example(space: Space, levels: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """A simulated brain with the training scans' usual (fluid, grey, white) levels, and noise for their sharpness."""
    rng = np.random.default_rng(0)
    tissues = np.stack([space.of_mni(each) for each in aged_tissues(0.3, rng)], axis=3)
    brain = tissues.sum(axis=3, keepdims=True) > 0.5
    sharpness = np.median(statistics[:, -levels.shape[1] :], axis=0)
    noise = 0.7 * sharpness * rng.standard_normal((*space.grid.shape, 1))
    scan = (tissues @ levels + noise).clip(1e-3) * brain
    return scan[None].round(3).astype(np.float32)


def about(space: Space, form: str, promise: str, *, simulated_lesions: bool) -> dict[str, str]:
    """What the model card says of the inputs and outputs."""
    preparation = (
        "The scan must be registered to MNI space, freed of shading and stripped of its skull, not merely resized: "
        "`kerasmed prepare` does this. `kerasmed predict` also removes the mask's small parts and returns the maps to "
        "the scan's own grid."
    )
    if simulated_lesions:
        preparation += " The held-out results below are for simulated lesions."
    return {
        "preparation": preparation,
        "scan": f"The bare brain at {space.spacing:g} mm, on any intensity scale and 0 outside it. The axes run "
        "upwards, to the right and forwards; the last holds the contrasts.",
        "reconstruction": f"The scan redrawn as healthy from its {form} tissue map, on the scan's intensity scale.",
        "tissues": "The probabilities of fluid, grey matter and white matter.",
        "anomaly": "The difference between scan and reconstruction, after any clean-up, as a share of white matter's "
        "intensity.",
        "mask": f"Where that passes the threshold. Small parts are still to go. {promise}",
        "valid": "It is false for a scan that is blank, not finite, not registered and stripped, of another contrast "
        "than the training scans, or far more blurred.",
    }


def _build(reconstruct: Reconstruct, space: Space, cleanup: Cleanup) -> keras.Model:
    scan = keras.Input((*space.grid.shape, len(cleanup.kinds)), name="scan")
    finite = ops.isfinite(scan)
    clean = ops.relu(ops.where(finite, scan, 0.0))
    brain = ops.sign(ops.max(clean, axis=4, keepdims=True))
    white_level = space.white_level(clean, ops)
    scaled = ops.divide_no_nan(clean, white_level)

    slices = ops.reshape(ops.minimum(scaled / CEILING, 1.0), (-1, *scan.shape[2:]))
    outputs = {
        name: ops.reshape(values, (-1, *space.grid.shape, values.shape[3]))
        for name, values in reconstruct(slices).items()
    }
    reconstruction = outputs["reconstruction"] * CEILING
    anomaly = cleanup(scaled, reconstruction, ops)

    statistics = space.statistics(scaled, ops)
    one = ops.ones_like(statistics[:, :1])
    threshold = _stored(one, 1, "threshold")
    above = ops.greater(statistics, _stored(one, statistics.shape[1], "lower_limits"))
    below = ops.less(statistics, _stored(one, statistics.shape[1], "upper_limits"))
    is_usual = ops.all(ops.logical_and(above, below), axis=1)

    outputs |= {
        "reconstruction": reconstruction * white_level * brain,
        "anomaly": anomaly,
        "mask": ops.greater(anomaly, ops.reshape(threshold, (-1, 1, 1, 1))),
        "valid": ops.logical_and(is_usual, ops.all(finite, axis=(1, 2, 3, 4))),
    }
    return keras.Model({"scan": scan}, outputs, name="anomaly")


def _stored(one: KerasTensor, count: int, name: str) -> KerasTensor:
    """Numbers that are set later, as (batch, count)."""
    return frozen_einsum(one, "ab,bc->ac", np.zeros((1, count)), name)
