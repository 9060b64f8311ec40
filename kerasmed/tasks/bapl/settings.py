"""The settings of amyloid PET grading."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from kerasmed.errors import InputError
from kerasmed.training.settings import Settings

Plane = Literal["coronal", "axial", "sagittal"]
MixUp = Literal["none", "features", "images"]


@dataclass(frozen=True)
class Recipe:
    size: int  # of a slice, in pixels
    stages: int  # of the backbone's four
    fine_tune: bool
    features: int | None  # the width of the layer that the centre loss acts on; None for the backbone's own
    center_weight: float
    mix_up: MixUp
    views: int  # augmented copies of each scan, the first being the scan itself
    balance: float  # grades are drawn in proportion to their count to the power 1 - balance
    epochs: int
    least_steps: int  # an epoch, so that a small cohort still gets enough updates
    batch: int
    rate: float


RECIPES = {
    "paper": Recipe(
        size=224,
        stages=4,
        fine_tune=True,
        features=None,
        center_weight=0.001,
        mix_up="images",
        views=1,
        balance=0,
        epochs=10,
        least_steps=1,
        batch=16,
        rate=1e-4,
    ),
    "default": Recipe(
        size=80,
        stages=2,
        fine_tune=False,
        features=32,
        center_weight=0.01,
        mix_up="features",
        views=4,
        balance=1,
        epochs=6,
        least_steps=30,
        batch=32,
        rate=3e-3,
    ),
}
WHOLE_BRAIN = replace(
    RECIPES["default"],
    features=None,
    center_weight=0.001,
    mix_up="none",
    views=2,
    epochs=25,
    least_steps=12,
    batch=8,
    rate=3e-2,
)


@dataclass(frozen=True, kw_only=True)
class BaplSettings(Settings):
    folds: int = 8
    """The number of cross-validation folds, split by patient."""
    grades: tuple[str, ...] | None = None
    """The grades from lowest to highest. Needed only if they are words."""
    backbone: Literal["resnet50", "densenet121", "vgg19"] = "resnet50"
    """The ImageNet network."""
    weights: Path | None = None
    """Its weights: timm's .safetensors, or Keras's .h5 or .keras. By default, torchvision's from Hugging Face."""
    plane: Plane = "coronal"
    """The plane of the 11 slices."""
    whole_brain: bool = False
    """Use a small 3D network on the whole brain in place of the slices."""
    center_weight: float | None = None
    """λ, the weight of the centre loss. By default, the recipe's."""
    mix_up: MixUp | None = None
    """What mix-up mixes. By default, the recipe's."""
    features: int | None = None
    """The width of the layer that the centre loss acts on. With 2, the report draws it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(center_weight=0, features=2)
        if self.whole_brain and (self.recipe == "paper" or self.weights or self.features or self.study):
            raise InputError("--whole-brain cannot go with --recipe paper, --weights, --features or --study.")
        if self.builder and (self.weights or self.study):
            raise InputError("Your own builder cannot go with weights or study.")
        if self.resolved.fine_tune and self.mix_up == "features":
            raise InputError(
                "A network that is trained throughout has no frozen features to mix. Pass --mix-up images or none."
            )

    @property
    def resolved(self) -> Recipe:
        """The recipe, with the flags that override it."""
        base = WHOLE_BRAIN if self.whole_brain else RECIPES[self.recipe]
        if self.builder and not self.whole_brain:  # nothing in it is frozen, so there are no features to mix
            base = replace(base, fine_tune=True, mix_up="images")
        return self.overriding(base)
