"""The exported model: a scan's maps in; the ensemble's age, corrected age and spread out."""

import math
from collections.abc import Mapping

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from kerasmed.imaging import template
from kerasmed.imaging.plausibility import has_t1_edges
from kerasmed.imaging.tissues import template_tissues
from kerasmed.imaging.warps import resized
from kerasmed.layers.constants import frozen_einsum, names_of, weighted_sums
from kerasmed.layers.template_fit import is_registered
from kerasmed.tasks.brain_age.calibration import Calibration
from kerasmed.tasks.brain_age.linear import Linear
from kerasmed.tasks.brain_age.maps import PROCESSED
from kerasmed.tasks.brain_age.networks import REGION, Stacks, map_inputs
from kerasmed.tasks.brain_age.preparation import LEAST_TISSUE
from kerasmed.tasks.brain_age.settings import BrainAgeSettings
from kerasmed.tasks.brain_age.targets import LEAST_MALE_SCORE, SEXES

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
    "corrected_age": (
        "(age - b) / a, kept within the training ages, which undoes the pull towards the mean age. Where the true age "
        "is known, age - (a · true age + b) is the steadier delta."
    ),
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
    """Set its last numbers with `set_ridge` and `set_calibration`."""
    recipe = settings.resolved
    maps = map_inputs(settings.maps, settings.prepared_spacing)
    finite = {name: ops.isfinite(values) for name, values in maps.items()}
    stacks = Stacks({name: ops.where(finite[name], values, 0.0) for name, values in maps.items()})

    checks = []
    for name in maps:
        checks += [ops.all(finite[name], axis=(1, 2, 3)), *_checks(name, stacks)]
    valid = ops.all(ops.stack(checks, axis=1), axis=1)

    scaled = {stack: scaler(stacks(stack, recipe.spacing)) for stack, scaler in scalers.items()}
    logits = [networks[name](scaled[stack]) for name, stack in settings.members.items()]
    probabilities = ops.softmax(ops.stack(logits, axis=1))
    members = frozen_einsum(probabilities, "abc,c->ab", bins, "bins")
    ensemble = ops.mean(members, axis=1, keepdims=True)
    if recipe.ridge:
        ridge = _ridge(stacks(settings.regional_inputs, REGION))
        if settings.target == "sex":
            ridge = ops.clip(ridge, 0, 1)
        members = ops.concatenate([members, ridge], axis=1)
        ensemble = (ensemble + ridge) / 2

    if settings.target == "sex":
        outputs = _sex_outputs(ensemble[:, 0], valid)
    else:
        outputs = _age_outputs(ensemble, ops.mean(probabilities, axis=1), bins)
    return keras.Model(maps, outputs | {"members": members, "valid": valid}, name="brain_age")


def set_ridge(model: keras.Model, ridge: Linear) -> None:
    model.get_layer("ridge_weights").set_weights([ridge.weights])
    columns = math.prod(ridge.weights.shape[:2])
    model.get_layer("ridge").set_weights([np.ones((columns, 1)), np.array([ridge.intercept])])


def set_calibration(model: keras.Model, calibration: Calibration) -> None:
    model.get_layer("calibration").set_weights([np.array([calibration])])


def _ridge(regions: KerasTensor) -> KerasTensor:
    """Summed in two steps: in one long float32 sum, the answer depends on the batch size."""
    columns = frozen_einsum(regions, "abcde,bcde->abc", np.zeros(regions.shape[1:]), "ridge_weights")
    return layers.Dense(1, kernel_initializer="zeros", trainable=False, name="ridge")(layers.Flatten()(columns))


def _sex_outputs(male_score: KerasTensor, valid: KerasTensor) -> dict[str, KerasTensor]:
    position = ops.where(valid, ops.cast(male_score >= LEAST_MALE_SCORE, "int32"), len(SEXES))
    return {"sex": names_of(position, [*SEXES, ""]), "male_score": male_score}


def _age_outputs(age: KerasTensor, probabilities: KerasTensor, bins: np.ndarray) -> dict[str, KerasTensor]:
    """`age` is (batch, 1), and `probabilities` are (batch, bins)."""
    one = ops.ones_like(age)
    distances = age - frozen_einsum(one, "ab,bc->ac", bins[None], "bin_centres")
    spread = ops.sqrt(ops.sum(probabilities * ops.square(distances), axis=1))

    numbers = frozen_einsum(one, "ab,bc->ac", np.array([Calibration()]), "calibration")
    calibration = Calibration(*(numbers[:, index] for index in range(numbers.shape[1])))
    return calibration.apply(age[:, 0], spread, ops)


def _checks(name: str, stacks: Stacks) -> list[KerasTensor]:
    """Each is true for a map that was prepared."""
    regions = stacks(name, REGION)[..., 0]
    if name == PROCESSED:
        brain = template.brain(REGION)
        level = weighted_sums(ops.abs(regions), [brain / brain.sum()], f"{name}_level")[:, 0]
        return [level > 0.5, level < 2, is_registered(regions)]

    core = template_tissues(REGION)[1:].sum(axis=0) > 0.8
    level = weighted_sums(regions, [core / core.sum()], f"{name}_level")[:, 0]
    if name != "linear":
        return [level > 0.1, level < 1.2]

    present = weighted_sums(ops.cast(regions > 0.05, "float32"), [core / core.sum()], "linear_present")[:, 0]
    outside = resized(template.brain().astype(np.float32), core.shape) < 0.01
    excess_spill = weighted_sums(regions, [outside - _MOST_SPILL], "linear_spill")[:, 0]
    return [
        level > 0.5,
        level < 1.2,
        present > LEAST_TISSUE,
        excess_spill < 0,
        is_registered(regions, least=_LEAST_FIT),
        has_t1_edges(stacks(name, 2)[..., 0], ops),
    ]
