"""The recipes of depression screening."""

from dataclasses import dataclass
from typing import Literal

Sampling = Literal["first", "all"]
Choice = Literal["best", "network", "regression"]


@dataclass(frozen=True)
class Recipe:
    least_confidence: float  # frames that OpenFace is less sure of count as failed
    drop_outliers: bool  # frames that jump wildly, or put the face behind the camera
    remove_seating: bool  # where the person sat, and the shape of their resting face
    frame_rate: float  # that recordings are brought to
    window: int  # in frames at that rate
    sampling: Sampling
    classifier: Choice  # what is exported
    preset: str  # TDCN's widths
    paths: int
    balance: bool  # draw the classes equally often
    fit_threshold: bool  # on the validation patients; otherwise it is 0.5
    optimizer: Literal["sgd", "adam"]
    learning_rate: float
    cosine_decay: bool  # after an epoch's warm-up
    epochs: int
    least_steps: int  # an epoch, so that a small cohort still gets enough updates
    batch_size: int

    @property
    def window_seconds(self) -> float:
        return self.window / self.frame_rate


RECIPES = {
    "default": Recipe(
        least_confidence=0.75,
        drop_outliers=True,
        remove_seating=True,
        frame_rate=6,
        window=128,
        sampling="all",
        classifier="best",
        preset="compact",
        paths=1,
        balance=True,
        fit_threshold=True,
        optimizer="adam",
        learning_rate=5e-3,
        cosine_decay=True,
        epochs=12,
        least_steps=25,
        batch_size=32,
    ),
    "paper": Recipe(
        least_confidence=0.0,
        drop_outliers=False,
        remove_seating=False,
        frame_rate=30,
        window=5000,
        sampling="first",
        classifier="network",
        preset="paper",
        paths=2,
        balance=False,
        fit_threshold=False,
        optimizer="sgd",
        learning_rate=2e-5,
        cosine_decay=False,
        epochs=100,
        least_steps=1,
        batch_size=8,
    ),
}
