"""The settings of depression screening."""

from dataclasses import dataclass, replace
from typing import Literal

from kerasmed.data.cues import Cue
from kerasmed.data.openface import CREDIBLE_RATES
from kerasmed.errors import InputError
from kerasmed.serving.settings import PredictSettings
from kerasmed.tasks.depression.recipe import RECIPES, Choice, Recipe, Sampling
from kerasmed.training.settings import Settings


@dataclass(frozen=True, kw_only=True)
class DepressionSettings(Settings):
    cues: tuple[Cue, ...] = ("landmarks", "pose")
    """The cues that the network reads, one branch each."""
    official_split: bool = False
    """Train, validate and test on DAIC-WOZ's or E-DAIC's own splits, in place of folds."""
    cut_off: float | None = None
    """The least score that counts as depressed. By default 10, for PHQ-8."""
    positive: str | None = None
    """Of two classes with names of your own, the one to screen for."""
    fps: float | None = None
    """The frame rate of recordings whose timestamps are not credible."""
    face_id: int | None = None
    """The face to use where a file holds several. By default, the one that is clearly tracked longest."""
    least_confidence: float | None = None
    """Frames that OpenFace is less sure of count as failed. By default, the recipe's."""
    sampling: Sampling | None = None
    """Read each recording's first window, or all its windows. By default, the recipe's."""
    classifier: Choice | None = None
    """Export the network, the regression on summary statistics, or whichever validates best. By default the best,
    and the network for the paper or where you change the network."""
    network: Literal["tdcn", "tcn", "cnn"] = "tdcn"
    """TDCN, or a baseline: a plain temporal convolutional network, or a small CNN."""
    no_attention: bool = False
    """Fuse the branches without feature-wise attention."""
    pooling: Literal["max", "average"] = "max"
    """The pooling between blocks."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.cues or len(set(self.cues)) < len(self.cues):
            raise InputError(f"--cues needs one or more cues, each once; received {self.cues}.")
        _require_frame_rate(self.fps)
        if not 0 <= self.resolved.least_confidence < 1:
            raise InputError(f"--least-confidence must be from 0 to under 1, not {self.least_confidence}.")

    @property
    def resolved(self) -> Recipe:
        """The recipe, with the flags that override it."""
        recipe = RECIPES[self.recipe]
        if self.builder or self.loss or self.no_attention or (self.network, self.pooling) != ("tdcn", "max"):
            recipe = replace(recipe, classifier="network")
        return self.overriding(recipe)


@dataclass(frozen=True, kw_only=True)
class DepressionPredictSettings(PredictSettings):
    fps: float | None = None
    """Depression: the frame rate of recordings whose timestamps are not credible."""
    face_id: int | None = None
    """Depression: the face to use where a file holds several."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_frame_rate(self.fps)


def _require_frame_rate(fps: float | None) -> None:
    if fps is not None and not CREDIBLE_RATES[0] <= fps <= CREDIBLE_RATES[1]:
        raise InputError(f"--fps must be from {CREDIBLE_RATES[0]} to {CREDIBLE_RATES[1]}, not {fps}.")
