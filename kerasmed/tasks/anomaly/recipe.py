"""How large the networks are and how they are trained: by the paper, or by our shorter recipe."""

import math
from dataclasses import dataclass

import numpy as np

from kerasmed.tasks.anomaly.settings import AnomalySettings
from kerasmed.training import schedules


@dataclass(frozen=True)
class Recipe:
    is_paper: bool
    widths: tuple[int, ...]  # the segmentor's
    preset: str  # the generator's and the discriminator's
    l1_weight: float
    noise: float
    batch: int
    epochs: int  # the segmentor's

    @property
    def generator_epochs(self) -> int:
        return math.ceil(self.epochs / 2)

    @property
    def baseline_epochs(self) -> int:
        """As many as the cycle's two stages together."""
        return self.epochs + self.generator_epochs

    def steps(self, slices: int) -> int:
        return math.ceil(slices / self.batch) if self.is_paper else int(np.clip(slices // 100, 30, 200))

    def rate(self, peak: float, epochs: int) -> schedules.Schedule:
        if self.is_paper:
            return schedules.constant(2e-4)
        return schedules.warmed_up(schedules.cosine(peak, epochs), epochs / 20)


def make_recipe(settings: AnomalySettings) -> Recipe:
    if settings.recipe == "paper":
        return Recipe(
            is_paper=True,
            widths=(64, 128, 256, 512, 1024),
            preset="paper",
            l1_weight=10.0,
            noise=settings.noise or 0.0,
            batch=128,
            epochs=settings.epochs or 30,
        )
    return Recipe(
        is_paper=False,
        widths=(16, 24, 48, 64, 96),
        preset="compact",
        l1_weight=1000.0,
        noise=0.4 if settings.noise is None else settings.noise,
        batch=8,
        epochs=settings.epochs or 10,
    )
