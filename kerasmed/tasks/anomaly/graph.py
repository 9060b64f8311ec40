"""The whole cycle as one inference model."""

import keras
import numpy as np
from keras import ops

from kerasmed.simulation.ageing import aged_tissues
from kerasmed.tasks.anomaly.cleanup import Cleanup
from kerasmed.tasks.anomaly.cycle import Cycle
from kerasmed.tasks.anomaly.space import CEILING, Space


def inference_model(
    cycle: Cycle, form: str, space: Space, cleanup: Cleanup, threshold: float, traits: np.ndarray
) -> keras.Model:
    """`traits` are the training scans' `Space.traits`."""
    channels = cycle.shape[2]
    scan = keras.Input((*space.grid.shape, channels), name="scan")
    finite = ops.isfinite(scan)
    clean = ops.relu(ops.where(finite, scan, 0.0))
    level = space.level(clean, ops)
    scaled = ops.divide_no_nan(clean, level)
    tissues = cycle.segment(ops.reshape(ops.minimum(scaled / CEILING, 1.0), (-1, *cycle.shape)))
    redrawn = ops.reshape(cycle.redraw(tissues, form), (-1, *scan.shape[1:])) * CEILING
    anomaly = cleanup(scaled, redrawn, ops)
    own, (low, high) = space.traits(scaled, ops), _bounds(traits, channels)
    is_usual = ops.all(ops.logical_and(ops.greater(own, low), ops.less(own, high)), axis=1)
    outputs = {
        "reconstruction": redrawn * level * ops.sign(ops.max(clean, axis=4, keepdims=True)),
        "tissues": ops.reshape(tissues, (-1, *space.grid.shape, tissues.shape[3])),
        "anomaly": anomaly,
        "mask": ops.greater(anomaly, threshold),
        "valid": ops.logical_and(is_usual, ops.all(finite, axis=(1, 2, 3, 4))),
    }
    return keras.Model({"scan": scan}, outputs, name="anomaly")


def example(space: Space, levels: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """A simulated brain with the training scans' usual (fluid, grey, white) levels, and noise for their sharpness."""
    rng = np.random.default_rng(0)
    tissues = np.stack([space.of_mni(each) for each in aged_tissues(0.3, rng)], axis=3)
    noise = np.median(traits[:, -levels.shape[1] :], axis=0) * 0.7 * rng.standard_normal((*space.grid.shape, 1))
    scan = (tissues @ levels + noise).clip(1e-3) * (tissues.sum(axis=3, keepdims=True) > 0.5)
    return scan[None].round(3).astype(np.float32)


def about(space: Space, form: str, rate: float, *, inserted: bool) -> dict[str, str]:
    """What the model card says of the inputs and outputs."""
    simulated = " The held-out results below are for simulated lesions." * inserted
    return {
        "preparation": "The scan must be registered to MNI space, freed of shading and stripped of its skull, not "
        "merely resized: `kerasmed prepare` does this. `kerasmed predict` also removes the mask's small parts and "
        f"returns the maps to the scan's own grid.{simulated}",
        "scan": f"The bare brain at {space.spacing:g} mm, on any intensity scale and 0 outside it. The axes run "
        "upwards, to the right and forwards; the last holds the contrasts.",
        "reconstruction": f"The scan redrawn as healthy from its {form} tissue map, on the scan's intensity scale.",
        "tissues": "The probabilities of fluid, grey matter and white matter.",
        "anomaly": "The filtered difference between scan and reconstruction, as a share of white matter's intensity.",
        "mask": f"Where that passes the threshold that flags {100 * rate:g}% of a healthy brain, once small parts go.",
        "valid": "It is false for a scan that is blank, not finite, not registered and stripped, of another contrast "
        "than the training scans, or far more blurred.",
    }


def _bounds(traits: np.ndarray, channels: int) -> tuple[np.ndarray, np.ndarray]:
    (overlap, grey, sharpness), brightest = np.split(traits.min(axis=0), [1, 1 + channels]), traits.max(axis=0)
    low = np.r_[np.minimum(0.85, overlap - 0.05), grey - 0.12, sharpness / 2]
    high = np.r_[2, brightest[1 : 1 + channels] + 0.15, [2] * channels]
    return low.astype(np.float32), high.astype(np.float32)
