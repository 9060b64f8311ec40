"""The parts of a recipe that depend on the plan: the batch, the steps and the learning rate."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerasmed.tasks.segmentation.hardware import HARDWARE
from kerasmed.tasks.segmentation.plan import Plan
from kerasmed.tasks.segmentation.recipe import Recipe
from kerasmed.tasks.segmentation.settings import SegmentationSettings
from kerasmed.training import schedules

FEWEST_STEPS = 20
PASSES_IN_3D = 1.25  # over the training scans' voxels, in an epoch


def completed(
    settings: SegmentationSettings, plan: Plan, shapes: Sequence[Sequence[int]], batch: int | None = None
) -> Recipe:
    """The recipe with nothing left open. `shapes` are the training scans', at the plan's spacing."""
    recipe = settings.resolved
    hardware = HARDWARE[settings.machine]
    window = math.prod(plan.window)
    if plan.dimensions == 3:
        batch = batch or recipe.batch_size or int(np.clip(hardware.voxels_a_batch // window, 3, 8))
        windows = PASSES_IN_3D * sum(map(math.prod, shapes)) / window
    else:
        batch = batch or recipe.batch_size or int(np.clip(hardware.pixels_a_batch // window, 4, 16))
        windows = sum(math.prod(shape) / window if plan.is_located else shape[0] for shape in shapes)

    steps = math.ceil(windows / batch)
    if not recipe.whole_epochs:
        steps = int(np.clip(steps, FEWEST_STEPS, hardware.most_steps))
    return replace(
        recipe,
        batch_size=batch,
        steps=recipe.steps or steps,
        learning_rate=recipe.learning_rate or _peak_learning_rate(recipe, plan),
        class_balance=_class_balance(plan) if recipe.class_balance is None else recipe.class_balance,
        degrees=recipe.degrees or _degrees(plan),
    )


def learning_rates(recipe: Recipe) -> schedules.Schedule:
    peak = recipe.learning_rate or 0.0
    warm_up = recipe.warm_up * recipe.epochs
    if recipe.schedule == "cosine":
        return schedules.warmed_up(schedules.cosine(peak, recipe.epochs), warm_up)
    return schedules.warmed_up(schedules.on_plateau(peak, factor=0.5, patience=5, after=math.ceil(warm_up)), warm_up)


def _peak_learning_rate(recipe: Recipe, plan: Plan) -> float:
    if recipe.preset != "compact":
        return 1e-3
    return (8e-3 if plan.dimensions == 3 else 4e-3) / plan.width


def _class_balance(plan: Plan) -> float:
    """A small class in a large scan is never learnt unless it is given weight."""
    return 0.4 if plan.is_located else 0.0


def _degrees(plan: Plan) -> float:
    """A picture without sides has no upright, and thick slices are planned by hand; the rest lie as the patient did."""
    if plan.pictures and plan.flips:
        return 180
    return 45 if plan.axis is None and not plan.is_located else 15
