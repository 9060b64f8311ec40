"""What a segmentation report calls things, and says of its methods."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from kerasmed.reports.names import capitalised, listed
from kerasmed.reports.results import Wording
from kerasmed.reports.volumes import VolumeAgreement
from kerasmed.tasks.segmentation.settings import SegmentationSettings

_NETWORKS = {
    "fct": "a fully convolutional transformer (Tragakis et al. 2023)",
    "unet": "a U-Net (Ronneberger et al. 2015)",
    "custom": "a custom network",
}
_MOST_NAMED = 4  # structures, in the summary
_PLANNED = ("window", "spacing", "intensities", "training")  # the rows of the plan that the methods quote


def wording_of(
    structures: Sequence[str],
    networks: Mapping[str, str],
    volumes: VolumeAgreement,
    tolerance: float,
    *,
    pictures: bool,
) -> Wording:
    unit, sizes = ("pixels", "areas") if pictures else ("mm", "volumes")
    names = {
        **networks,
        **volumes.names,
        "hd95": f"95% Hausdorff distance ({unit})",
        "surface_dice": "surface Dice",
        "average_mask": "the average training mask",
    }
    return Wording(
        aim=f"outlines {listed(structures) if len(structures) <= _MOST_NAMED else f'{len(structures)} structures'}",
        case="picture" if pictures else "scan",
        names=names,
        key_metrics=("hd95", "surface_dice"),
        finding=volumes.finding,
        scoring=(
            f"The main metric was Dice, beside the 95% Hausdorff distance and surface Dice within {tolerance:g} "
            f"{unit}. They were taken on each image's own grid, and averaged over classes, then a patient's images, "
            "then patients. A missed or invented structure had a Dice of 0 and the distance of the image's diagonal. "
            f"Predicted and true {sizes} were compared by their bias and limits of agreement (Bland and Altman 1986)."
        ),
    )


def training_of(
    settings: SegmentationSettings, trained: Sequence[str], chosen: Collection[str], plans: pd.DataFrame
) -> str:
    """`chosen` are the networks that some fold took for its model. `plans` has a column for each fold."""
    origin = "planned from the training images alone, after nnU-Net (Isensee et al. 2021)"
    if settings.weights:
        origin = "those of an earlier model, whose weights were the start"
    planned = [f"{row}: {listed(plans.loc[row].unique(), 'or')}" for row in _PLANNED if row in plans.index]
    networks = capitalised(listed([_NETWORKS[name] for name in trained]))
    loss = "the given loss" if settings.loss else "Dice loss and cross-entropy"
    recipe = settings.resolved
    optimizer = "Muon (Jordan et al. 2024)" if recipe.optimizer == "muon" else "Adam"
    kept = "last epoch" if recipe.schedule == "cosine" else "epoch with the least validation loss"
    text = (
        f"{networks} {'were' if len(trained) > 1 else 'was'} trained on {loss}, by {optimizer}, with random warps. "
        f"The settings were {origin}. {'. '.join(map(capitalised, planned))}. The {kept} was kept."
    )
    if len(trained) == 1:
        return f"{text} The baseline was the average training mask."
    if recipe.network == "best" and not settings.builder:
        text += " The model was whichever network had the better Dice on the validation patients."
    else:
        text += f" The model was {_NETWORKS[min(chosen)].partition(' (')[0]}."
    others = "the other network" if len(chosen) == 1 else "each network alone"
    return f"{text} The baselines were {others} and the average training mask."
