"""The settings of the anomaly task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kerasmed.errors import InputError
from kerasmed.tasks.anomaly.recipe import RECIPES, Lesions, Recipe
from kerasmed.training.settings import Settings


@dataclass(frozen=True, kw_only=True)
class AnomalySettings(Settings):
    """Learn what healthy brain MRI looks like, and flag what differs from it."""

    data: Path | None = None
    """The folder of healthy scans, or of patients' scans with masks, whose lesions are hidden from training.
    Without it, a simulated cohort is used."""
    masks: Path | None = None
    """The lesion masks of --data, named like their scans, if they are not within it."""
    unmasked_are_healthy: bool = False
    """State that the scans with no mask are healthy, where most scans of --data have one."""
    test: Path | None = None
    """A folder of scans with lesion masks, for testing only. Where no scan has a mask, lesions are simulated."""
    test_masks: Path | None = None
    """The lesion masks of --test, if they are not within it."""
    labels: Path | None = None
    """A table that lists the scans of --data to use, with their patients and sites."""
    one_image_per_patient: bool = False
    """State that each image is of another person, where names such as kim_1 and kim_2 leave this open."""
    contrasts: tuple[str, ...] = ()
    """The contrasts to use, as their folders are named or their files' names end: t1 flair."""
    tissues: Path | None = None
    """The folder of SPM's or FAST's tissue maps, if they are not beside the scans. Without maps, they are made."""
    split: tuple[float, float, float] = (6, 2, 2)
    """The ratio of patients for training, for setting the threshold, and for testing."""
    folds: int | None = None  # type: ignore[assignment]
    """Cross-validate by patient, in place of --split, and export a model of every patient."""
    form: Literal["continuous", "discrete"] = "continuous"
    """Whether the exported generator sees the tissues' probabilities, or only the likeliest tissue."""
    baselines: bool = True
    """Also train the other form, an autoencoder, a VAE, a Gaussian-mixture VAE and f-AnoGAN."""
    lesions: Lesions | None = None
    """What to flag. With auto, bright lesions on FLAIR and both kinds on other contrasts. By default
    auto, and both for the paper."""
    false_positive_rate: float = 0.002
    """The share of a healthy brain that the mask may flag, in nine new scans of ten."""
    median: Literal[1, 3, 5, 7] | None = None
    """The width in voxels of the median filter; 1 turns it off. By default 3, and 1 for the paper."""
    erosion: float | None = None
    """How many millimetres of the brain mask's rim are never flagged. By default 4, and 0 for the paper."""
    smallest: float | None = None
    """Parts of the mask under this many millilitres are removed. By default 0.05, and 0 for the paper."""
    spacing: float | None = None
    """The side of a voxel in millimetres, from 1 to 4. By default 2, and 1.5 for the paper's 128 × 128 slices."""
    noise: float | None = None
    """The strength of the coarse noise that every network learns to see past. By default 0.4, and 0 for the paper."""
    steps: int | None = None
    """Batches an epoch."""
    learning_rate: float | None = None
    """The segmentor's highest learning rate. The other networks' change in proportion. By default, the recipe's."""

    unused = ("shuffle_labels", "columns.scan", "columns.label", "columns.date", "columns.visit")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_within(false_positive_rate=(1e-5, 0.2), erosion=(0, 20), smallest=(0, 100))
        self.require_within(spacing=(1, 4), noise=(0, 2), steps=(1, 10**6))
        if not all(0 < share < float("inf") for share in self.split):
            raise InputError(f"--split must be above 0, not {' '.join(map(str, self.split))}.")
        if len({word.casefold() for word in self.contrasts} - {""}) < len(self.contrasts):
            raise InputError(f"--contrasts must all differ, but they are {' '.join(self.contrasts)}.")
        needs = {"masks": "data", "test": "data", "tissues": "data", "test_masks": "test"}
        for name, other in needs.items():
            if getattr(self, name) and not getattr(self, other):
                raise InputError(f"--{name.replace('_', '-')} needs --{other}.")

    @property
    def resolved(self) -> Recipe:
        """The recipe, with the flags that override it."""
        recipe = self.overriding(RECIPES[self.recipe])
        return recipe.with_learning_rate(self.learning_rate) if self.learning_rate else recipe
