"""What a brain-age report calls things, and says of its methods."""

from dataclasses import replace

from kerasmed.reports.names import epochs_in_words, listed, name_of, without_unit
from kerasmed.reports.results import Metrics, Wording
from kerasmed.reports.summary import detection_finding
from kerasmed.tasks.brain_age.recipe import LEARNING_RATES
from kerasmed.tasks.brain_age.settings import BrainAgeSettings
from kerasmed.tasks.brain_age.targets import SEXES

_SOURCE = "Peng et al. 2021"
_MAPS = {
    "linear": "the linearly registered brain",
    "nonlinear": "the warped brain",
    "grey": "grey matter",
    "white": "white matter",
    "processed": "the given maps",
}
_MODELS = {"elastic_net": "Elastic Net", "ridge": "ridge regression"}
_REGRESSION = {
    "r": "correlation of predicted with true age",
    "r2": "share of variance explained, R²",
    "delta_spearman": "rank correlation of delta with age",
}

AGE_WORDING = Wording(
    aim="predicts age from T1 MRI",
    label="Age",
    names={
        **_MODELS,
        **_REGRESSION,
        **{f"corrected_{key}": f"{name}, after correction by true age" for key, name in _REGRESSION.items()},
        "mae": "mean absolute error (years)",
        "corrected_mae": "mean absolute delta, after correction by true age (years)",
        "within_two_spreads": "share of errors within twice the predicted spread",
        "mean_delta": "mean delta (years)",
        "mean_corrected_delta": "mean delta, after correction (years)",
        "mean_age": "always the mean age",
    },
    key_metrics=("r", "r2", "delta_spearman", "corrected_mae", "corrected_delta_spearman"),
    source=_SOURCE,
    scoring=(
        "The main metric was the mean absolute error, before any correction. Where it could be fitted, a linear "
        "correction of the bias towards the mean age (Beheshti et al. 2019) came from other patients' held-out "
        "predictions."
    ),
)


def sex_wording(metrics: Metrics) -> Wording:
    recalibrated = ""
    if "recalibrated_brier" in metrics:
        recalibrated = " The last was also taken after logistic calibration (Platt 1999) on the other folds."
    return Wording(
        aim="tells sex from T1 MRI",
        label="Sex",
        classes=SEXES,
        names=_MODELS,
        key_metrics=("accuracy", "sensitivity", "specificity", "ppv", "npv", "brier"),
        finding=detection_finding(metrics, "male against female"),
        source=_SOURCE,
        scoring=(
            "The main metric was the area under the ROC curve. Male counted as positive for sensitivity, specificity, "
            f"the predictive values and the Brier score (Brier 1950).{recalibrated}"
        ),
    )


def with_training(wording: Wording, settings: BrainAgeSettings, headline: str) -> Wording:
    """Add what only a run knows: its members, and how they were trained."""
    name, unit = without_unit(name_of(headline, wording))
    unit = f" ({unit.strip()})" if unit else ""
    members = {member: _member_name(member) for member in settings.members}
    parts = {member: f"of {title} alone" for member, title in members.items()}
    parts |= {"ridge": "of the ridge regression alone", "networks": "of the networks together"}
    parts["less_elastic_net"] = "less that of the Elastic Net"
    names = {f"{headline}_{key}": f"{name} {part}{unit}" for key, part in parts.items()}
    return replace(wording, names={**wording.names, **members, **names}, training=_training(settings))


def _member_name(key: str) -> str:
    """From "sfcn_grey_white_2" to "SFCN (grey, white, 2)"."""
    kind, *details = key.split("_")
    kind = kind.replace("sfcn", "SFCN").replace("resnet", "ResNet-")
    return f"{kind} ({', '.join('all maps' if each == 'all' else each for each in details)})"


def _training(settings: BrainAgeSettings) -> str:
    recipe = settings.resolved
    if settings.processed:
        preparation = "The given maps, already in MNI space, were each divided by their mean."
    else:
        preparation = (
            "Each scan was registered to the ICBM 152 template (Fonov et al. 2011), freed of shading, stripped of its "
            "skull and divided into tissues."
        )
    network = {"sfcn": f"a simple fully convolutional network (SFCN; {_SOURCE})"}.get(
        settings.network, f"a 3D {settings.network.replace('resnet', 'ResNet-')} (He et al. 2016), used as in {_SOURCE}"
    )
    if settings.builder:
        network = "a custom network"
    count = len(settings.members)
    model = f"The model was {network}" if count == 1 else f"The model was the mean of {count} members, each {network}"
    maps = dict.fromkeys(_MAPS.get(name, name) for each in recipe.inputs for name in each.split("+"))
    optimizer = "SGD" if recipe.optimizer == "sgd" else "Adam"
    ridge = " Its answer was averaged with that of a ridge regression on 8 mm regions." if recipe.ridge else ""
    ridge_alone = " The ridge regression alone was a third baseline." if recipe.ridge else ""
    learning_rate = recipe.learning_rate or LEARNING_RATES[recipe.optimizer]
    epochs = epochs_in_words(recipe.epochs, recipe.least_steps, recipe.batch_size)
    trivial = "the mean age" if settings.target == "age" else "the commonest sex"
    return (
        f"{preparation} {model}, reading {listed(list(maps))} at {recipe.spacing} mm. It was trained from "
        f"{'given' if settings.weights else 'random'} weights by {optimizer} from a learning rate of "
        f"{learning_rate:g}, for {epochs}.{ridge} "
        f"The baselines, fitted within the same folds, were {trivial} and an Elastic Net (Zou and Hastie 2005) on "
        f"regional means of the prepared maps.{ridge_alone}"
    )
