"""How a network is trained: as the paper has it, or by our shorter recipe."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What is None is planned from the training cases."""

    network: str  # "best" exports whichever of FCT and the U-Net validates better
    preset: str

    dimensions: int | None = None
    whole_slices: bool  # resize each slice to the window, whatever its spacing
    size: int | None = None
    neighbours: int | None = None
    foreground: float  # the share of training windows that should show a structure
    largest_component: str

    epochs: int
    steps: int | None = None
    batch_size: int | None = None
    whole_epochs: bool  # an epoch shows every slice once, and validates on every slice
    optimizer: str  # "muon" or "adam"
    learning_rate: float | None = None
    schedule: str  # "cosine", which keeps the last epoch, or "plateau", which keeps the one that validates best
    warm_up: float  # as a share of the epochs
    class_balance: float | None = None  # see `DiceCELoss`
    mixed_precision: bool

    degrees: float | None = None
    shear: float = 0.1
    zoom: float = 0.2
    shift: float
    warped: float  # the share of windows that are warped at all
    jitter: float  # of contrast and brightness
    always_flips: bool  # otherwise only where a mirror image cannot mislabel a class


RECIPES = {
    "default": Recipe(
        network="best",
        preset="compact",
        whole_slices=False,
        foreground=0.75,
        largest_component="auto",
        epochs=24,
        whole_epochs=False,
        optimizer="muon",
        schedule="cosine",
        warm_up=1 / 48,
        mixed_precision=True,
        shift=0.08,
        warped=0.7,
        jitter=0.2,
        always_flips=False,
    ),
    "paper": Recipe(
        network="fct",
        preset="small",
        dimensions=2,
        whole_slices=True,
        size=224,
        neighbours=0,
        foreground=0.0,
        largest_component="off",
        epochs=300,
        batch_size=10,
        whole_epochs=True,
        optimizer="adam",
        learning_rate=1e-3,
        schedule="plateau",
        warm_up=1 / 6,
        class_balance=0.0,
        mixed_precision=False,
        degrees=20,
        shift=0.2,
        warped=1.0,
        jitter=0.0,
        always_flips=True,
    ),
}
