"""What a report of lesion detection calls things, and says of its methods."""

from collections.abc import Sequence
from dataclasses import replace

from kerasmed.evaluation.detection import LEAST_OVERLAP
from kerasmed.reports.names import counted, listed
from kerasmed.reports.results import Wording
from kerasmed.reports.volumes import VolumeAgreement
from kerasmed.tasks.anomaly.settings import AnomalySettings

METHODS = {
    "continuous": "continuous cycle",
    "discrete": "discrete cycle",
    "autoencoder": "autoencoder",
    "vae": "VAE",
    "gmvae": "mixture VAE",
    "fanogan": "f-AnoGAN",
    "threshold": "thresholding",
}

_SOURCE = "Li et al. 2021"
_BASELINES = {
    "continuous": "the cycle on tissue probabilities",
    "discrete": "the cycle on the likeliest tissue",
    "autoencoder": "an autoencoder",
    "vae": "a variational autoencoder (VAE; Kingma and Welling 2014)",
    "gmvae": "a Gaussian-mixture VAE (Dilokthanakul et al. 2016)",
    "fanogan": "f-AnoGAN (Schlegl et al. 2019)",
    "threshold": "plain thresholding of intensity",
}
_NAMES = {
    "auprc": "area under the precision-recall curve",
    "dice": "Dice, pooled",
    "dice_by_patient": "Dice, mean over patients",
    "dice_upper_bound": "Dice, upper bound",
    "lesion_recall": "share of lesions found",
    "lesion_precision": "share of flagged parts that are lesions",
    "scan_auc": "area under the ROC curve, by scan",
    "healthy_flagged_percent": "healthy brain flagged (%)",
    "healthy_within_rate": "share of healthy scans within the false-positive rate",
    "prevalence_percent": "brain that is lesion (%)",
}


def wording_of(volumes: VolumeAgreement) -> Wording:
    return Wording(
        aim="finds lesions in brain MRI",
        names=METHODS | _NAMES | volumes.names,
        key_metrics=("dice", "lesion_recall", "lesion_precision", "scan_auc", "healthy_flagged_percent"),
        finding=volumes.finding,
        source=_SOURCE,
        scoring=(
            "The main metric was the area under the precision-recall curve, over the pooled brain voxels of the scans "
            f"with lesions, on each scan's own grid. A lesion counted as found if the mask covered {LEAST_OVERLAP:.0%} "
            "of it. Predicted and true lesion volumes were compared by their bias and limits of agreement (Bland and "
            "Altman 1986)."
        ),
    )


def with_training(
    wording: Wording,
    settings: AnomalySettings,
    methods: Sequence[str],
    *,
    promise: str,
    is_threshold_held_out: bool,
    has_simulated_lesions: bool,
) -> Wording:
    """`methods` are the model and then the baselines."""
    recipe = settings.resolved
    tissues = "the tissues' probabilities" if settings.form == "continuous" else "the likeliest tissue"
    steps = {
        f"a median filter of {recipe.median} voxels": recipe.median > 1,
        f"erosion of the brain by {recipe.erosion:g} mm": recipe.erosion > 0,
        "a threshold": True,
        f"removal of parts under {recipe.smallest:g} mL": recipe.smallest > 0,
    }
    training = (
        "Each scan was registered to the ICBM 152 template (Fonov et al. 2011), stripped of its skull, freed of "
        f"shading, divided by the level of white matter and resampled to {recipe.spacing:g} mm. After {_SOURCE}, "
        f"one network learnt to divide healthy slices into tissues ({counted(recipe.epochs, 'epoch')}), and a second "
        f"to redraw them from {tissues} ({counted(recipe.generator_epochs, 'epoch')}), both by Adam in batches of "
        f"{recipe.batch_size}. The difference between a scan and its redrawing became a mask by "
        f"{listed([step for step, is_used in steps.items() if is_used])}. The threshold was set on the "
        f"{'validation' if is_threshold_held_out else 'training'} patients. {promise} The model was set against "
        f"{listed([_BASELINES[name] for name in methods[1:]])}, with the same rule for the mask."
    )
    if not has_simulated_lesions:
        return replace(wording, training=training)
    return replace(
        wording,
        aim="seeks simulated lesions in brain MRI",
        simulated="simulated lesions",
        training=f"{training} No scan had a lesion mask, so simulated lesions were put into copies of the test scans.",
    )
