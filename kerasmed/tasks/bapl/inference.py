"""The exported model: a registered scan in; its grade, probabilities, uptake ratios and evidence out."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers, ops

from kerasmed.imaging import regions, template
from kerasmed.imaging.plausibility import is_too_sharp_for_pet
from kerasmed.layers.constants import names_of, weighted_sums
from kerasmed.layers.template_fit import is_registered
from kerasmed.tasks.bapl.evaluation import LEAST_CONFIDENCE

ABOUT = {
    "preparation": (
        "This model does not register scans. Its input must first be registered to MNI space with "
        "`kerasmed prepare MODEL SCAN`; a scan that was only resized gives no valid grade."
    ),
    "volume": (
        "Amyloid PET on the MNI grid: 2 mm voxels in RAS order, the first at (-79, -112.5, -72.5) mm. "
        "Any intensity scale will do."
    ),
    "grade": "The grade that most slices vote for; a tie goes to the higher mean probability. Empty if not valid.",
    "probabilities": "One for each of the contract's grades, calibrated on out-of-fold predictions.",
    "slice_probabilities": "Each slice's own, uncalibrated. The whole-brain model has one row.",
    "suvr": "Mean uptake in the four read regions over the whole cerebellum. These are not the Centiloid masks.",
    "regional_suvr": f"The same for each of: {', '.join(regions.READ_REGIONS)}.",
    "suvr_grade": "The grade by thresholds on SUVR alone, fitted to the training cohort.",
    "evidence": "The class-activation map for a grade above the lowest, on each slice or on the whole brain.",
    "features": "What the centre loss acts on, for each slice.",
    "needs_review": f"True if the grade's probability is under {LEAST_CONFIDENCE}, or SUVR gives another grade.",
    "valid": "Valid input is a finite, whole-brain PET scan in MNI space: not blank, only resized, or an MRI.",
}


def build_inference(
    cutter: keras.Model, encoder: keras.Model | None, grader: keras.Model, grades: Sequence[str]
) -> keras.Model:
    """Set its last numbers with `calibrate`."""
    volume = keras.Input(template.mni_grid().shape, name="volume")
    uptake, suvrs, valid = _uptake(volume)
    units = cutter(uptake)
    flat = ops.reshape(units, (-1, *units.shape[2:]))
    graded = grader(encoder(flat) if encoder else flat)
    by_unit = {name: ops.reshape(values, (-1, units.shape[1], *values.shape[1:])) for name, values in graded.items()}
    each = ops.softmax(by_unit["logits"])
    mean = ops.mean(each, axis=1)
    grade = ops.argmax(ops.sum(ops.one_hot(ops.argmax(each, axis=-1), len(grades)), axis=1) + mean / 2, axis=-1)
    probabilities = ops.softmax(_fixed(len(grades), "temperature")(ops.log(mean + 1e-9)))
    suvr_grade = ops.sum(ops.cast(_fixed(len(grades) - 1, "suvr_thresholds")(suvrs[:, :1]) > 0, "int32"), axis=-1)
    unsure = ops.sum(probabilities * ops.one_hot(grade, len(grades)), axis=-1) < LEAST_CONFIDENCE
    outputs = {
        "grade": names_of(ops.where(valid, grade, len(grades)), [*grades, ""]),
        "probabilities": probabilities,
        "slice_probabilities": each,
        "suvr": suvrs[:, 0],
        "regional_suvr": suvrs[:, 1:],
        "suvr_grade": names_of(ops.where(valid, suvr_grade, len(grades)), [*grades, ""]),
        "evidence": by_unit["evidence"],
        "features": by_unit["features"],
        "needs_review": ops.logical_or(ops.logical_or(unsure, ops.not_equal(grade, suvr_grade)), ~valid),
        "valid": valid,
    }
    return keras.Model({"volume": volume}, outputs, name="bapl")


def calibrate(model: keras.Model, *, temperature: float, thresholds: np.ndarray) -> None:
    count = len(thresholds) + 1
    model.get_layer("temperature").set_weights([np.eye(count) / temperature, np.zeros(count)])
    model.get_layer("suvr_thresholds").set_weights([np.ones((1, count - 1)), -thresholds])


def _fixed(width: int, name: str) -> keras.Layer:
    return layers.Dense(width, trainable=False, name=name)


def _uptake(volume: keras.KerasTensor) -> tuple[keras.KerasTensor, keras.KerasTensor, keras.KerasTensor]:
    """The volume over its cerebellum, the SUVR of the cortex and then of each region, and whether it is valid."""
    masks = [regions.masks()[name] for name in ("cerebellum", "cortex", *regions.READ_REGIONS)]
    finite = ops.isfinite(volume)
    clean = ops.where(finite, volume, 0.0)
    means = weighted_sums(clean, [mask / mask.sum() for mask in masks], "region_means")
    reference = ops.where(means[:, :1] > 0, means[:, :1], 1.0)
    uptake, suvrs = clean / layers.Reshape((1, 1, 1))(reference), means[:, 1:] / reference
    checks = [
        ops.all(finite, axis=(1, 2, 3)),
        ops.all(ops.logical_and(suvrs > 0.4, suvrs < 5), axis=1),  # beyond these, a region has been cut away
        is_registered(uptake),
        ~is_too_sharp_for_pet(uptake, ops),
    ]
    return uptake, suvrs, ops.all(ops.stack(checks, axis=1), axis=1)
