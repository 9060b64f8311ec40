"""The exported model: a scan's maps in; the ensemble's age, corrected age and spread out."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from kerasmed.evaluation.bias_correction import Correction
from kerasmed.imaging import template
from kerasmed.imaging.plausibility import is_too_sharp_for_pet
from kerasmed.imaging.tissues import template_tissues
from kerasmed.imaging.warps import resized
from kerasmed.layers.constants import frozen_einsum, names_of, weighted_sums
from kerasmed.layers.template_fit import is_registered
from kerasmed.tasks.brain_age.linear import Linear
from kerasmed.tasks.brain_age.networks import REGION, Stacks, map_inputs
from kerasmed.tasks.brain_age.preparation import LEAST_KURTOSIS, LEAST_TISSUE
from kerasmed.tasks.brain_age.settings import PROCESSED, SEXES, BrainAgeSettings

_LEAST_FIT = 0.65  # to the template; 121 prepared scans measure 0.73 or more
_MOST_SPILL = 0.022  # the share outside the template's brain: at most 0.016 in those, and about 0.03 if only resized
_GRID = "on the MNI grid of the contract's spacing: 160 × 192 × 160 mm in RAS order, centred on (0, -17.5, 6.5) mm."
ABOUT = {
    "preparation": (
        "This model does not register scans. Its inputs must first be made from a T1 scan with "
        "`kerasmed prepare MODEL SCAN`; a scan that was only resized gives no valid answer."
    ),
    "linear": f"The brain, linearly registered and free of bias, with white matter near 1, {_GRID}",
    "nonlinear": "The same, warped to the template.",
    "grey": "The grey matter, warped to the template and scaled to keep its volume.",
    "white": "The same for white matter.",
    PROCESSED: f"A map processed as the training maps were, over its mean in the brain, {_GRID}",
    "age": "In years: the networks' mean, averaged with the ridge regression if there is one.",
    "corrected_age": "(age - b) / a, which undoes the pull towards the mean age. It needs no true age.",
    "is_corrected": "False if the slope a was too near zero to use; corrected_age is then just the age.",
    "spread": "In years: the width of the networks' distribution, scaled to match the held-out errors.",
    "sex": "F or M. Empty if not valid.",
    "male_score": "From 0 to 1; M from 0.5. It is not calibrated.",
    "members": "Each network's own answer, in the order of the card's details, and then any ridge regression's.",
    "valid": "Valid input is a finite, whole brain as `kerasmed prepare` writes it: not blank, only resized, or PET.",
}


def build_inference(
    settings: BrainAgeSettings,
    scalers: Mapping[str, keras.Model],
    networks: Mapping[str, keras.Model],
    bins: np.ndarray,
) -> keras.Model:
    """Set its last numbers with `set_ridge` and `calibrate`."""
    recipe, maps = settings.resolved, map_inputs(settings.maps, settings.prepared_spacing)
    finite = {name: ops.isfinite(values) for name, values in maps.items()}
    stacks = Stacks({name: ops.where(finite[name], values, 0.0) for name, values in maps.items()})
    checks = [ops.all(each, axis=(1, 2, 3)) for each in finite.values()]
    checks += [check for name in maps for check in _checks(name, stacks)]
    valid = ops.all(ops.stack(checks, axis=1), axis=1)

    scaled = {stack: scaler(stacks(stack, recipe.spacing)) for stack, scaler in scalers.items()}
    shares = ops.softmax(ops.stack([networks[name](scaled[stack]) for name, stack in settings.members.items()], axis=1))
    members = frozen_einsum(shares, "abc,c->ab", bins, "bins")
    answer = ops.mean(members, axis=1, keepdims=True)
    if recipe.ridge:
        # Summed in two steps: in one long float32 sum, the answer depends on the batch size.
        regions = stacks(settings.regional_inputs, REGION)
        columns = frozen_einsum(regions, "abcde,bcde->abc", np.zeros(regions.shape[1:]), "ridge_weights")
        ridge = _fixed("ridge")(layers.Flatten()(columns))
        ridge = ops.clip(ridge, 0, 1) if settings.target == "sex" else ridge
        members, answer = ops.concatenate([members, ridge], axis=1), (answer + ridge) / 2
    if settings.target == "sex":
        sex = ops.where(valid, ops.cast(answer[:, 0] >= 0.5, "int32"), 2)
        outputs = {"sex": names_of(sex, [*SEXES, ""]), "male_score": answer[:, 0]}
    else:
        distances = layers.Dense(len(bins), trainable=False, name="distances")
        variance = ops.sum(ops.mean(shares, axis=1) * ops.square(distances(answer)), axis=1, keepdims=True)
        distances.set_weights([np.ones((1, len(bins))), -bins])
        outputs = {
            "age": answer[:, 0],
            "corrected_age": _fixed("correction")(answer)[:, 0],
            "is_corrected": _fixed("has_correction")(answer)[:, 0] > 0,
            "spread": _fixed("spread_scale")(ops.sqrt(variance))[:, 0],
        }
    return keras.Model(maps, outputs | {"members": members, "valid": valid}, name="brain_age")


def set_ridge(model: keras.Model, ridge: Linear) -> None:
    model.get_layer("ridge_weights").set_weights([ridge.weights])
    _set(model, "ridge", np.ones(ridge.weights.shape[:2]), ridge.intercept)


def calibrate(model: keras.Model, correction: Correction | None, spread_scale: float) -> None:
    slope, intercept = (correction.slope, correction.intercept) if correction else (1, 0)
    _set(model, "correction", 1 / slope, -intercept / slope)
    _set(model, "has_correction", 0, correction is not None)
    _set(model, "spread_scale", spread_scale, 0)


def _fixed(name: str) -> keras.Layer:
    return layers.Dense(1, kernel_initializer="zeros", trainable=False, name=name)


def _set(model: keras.Model, name: str, weights: np.ndarray | float, bias: float) -> None:
    model.get_layer(name).set_weights([np.reshape(weights, (-1, 1)).astype(np.float32), np.full(1, bias, np.float32)])


def _checks(name: str, stacks: Stacks) -> list[KerasTensor]:
    cells = stacks(name, REGION)[..., 0]
    if name == PROCESSED:
        inside = template.brain(REGION)
        level = weighted_sums(ops.abs(cells), [inside / inside.sum()], f"{name}_level")[:, 0]
        return [level > 0.5, level < 2, is_registered(cells)]
    core = template_tissues(REGION)[1:].sum(axis=0) > 0.8
    level = weighted_sums(cells, [core / core.sum()], f"{name}_level")[:, 0]
    if name != "linear":
        return [level > 0.1, level < 1.2]
    present = weighted_sums(ops.cast(cells > 0.05, "float32"), [core / core.sum()], "linear_present")[:, 0]
    outside = resized(template.brain().astype(np.float32), core.shape) < 0.01
    spill = weighted_sums(cells, [outside - _MOST_SPILL], "linear_spill")[:, 0]
    is_sharp = is_too_sharp_for_pet(stacks(name, 2)[..., 0], ops, kurtosis=LEAST_KURTOSIS)
    fits = [spill < 0, is_registered(cells, least=_LEAST_FIT)]
    return [level > 0.5, level < 1.2, present > LEAST_TISSUE, is_sharp, *fits]
