"""How long, how fast and on what a network is trained: by the paper, or by our shorter recipe."""

import math
from dataclasses import dataclass

import numpy as np

from kerasmed.augmentation.spatial import Warp
from kerasmed.tasks.segmentation.plan import Plan
from kerasmed.tasks.segmentation.settings import SegmentationSettings
from kerasmed.training import schedules

PIXELS_A_BATCH = 8 * 96 * 96


@dataclass(frozen=True)
class Recipe:
    preset: str
    batch: int
    steps: int
    epochs: int
    rate: schedules.Schedule
    warp: Warp
    jitter: float  # of contrast and brightness
    mixed_precision: bool


def make_recipe(settings: SegmentationSettings, plan: Plan, slices: int, batch: int | None = None) -> Recipe:
    if settings.recipe == "paper":
        epochs = settings.epochs or 300
        batch = batch or 10
        warm_up = math.ceil(epochs / 6)
        return Recipe(
            preset=settings.preset or "small",
            batch=batch,
            steps=settings.steps or math.ceil(slices / batch),
            epochs=epochs,
            rate=schedules.warmed_up(schedules.on_plateau(1e-3, factor=0.5, patience=5, after=warm_up), warm_up),
            warp=Warp(degrees=20, shear=0.1, zoom=0.2, shift=0.2, flips=True),
            jitter=0.0,
            mixed_precision=False,
        )
    epochs, preset = settings.epochs or 30, settings.preset or "compact"
    batch = batch or int(np.clip(PIXELS_A_BATCH // math.prod(plan.window), 4, 16))
    # A picture without sides has no upright, and thick slices are planned by hand; the rest lie as the patient did.
    degrees = 180 if plan.pictures and plan.flips else 45 if plan.axis is None else 15
    return Recipe(
        preset=preset,
        batch=batch,
        steps=settings.steps or int(np.clip(slices // batch, 20, 100)),
        epochs=epochs,
        rate=schedules.warmed_up(schedules.cosine(4e-3 if preset == "compact" else 1e-3, epochs), epochs / 20),
        warp=Warp(degrees=degrees, shear=0.1, zoom=0.2, shift=0.08, flips=plan.flips, share=0.7),
        jitter=0.2,
        mixed_precision=True,
    )
