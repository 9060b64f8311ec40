"""What a screening report calls things, and says of its methods."""

from collections.abc import Sequence

from kerasmed.reports.names import NAMES, class_names, epochs_in_words, listed
from kerasmed.reports.results import Metrics, Wording
from kerasmed.reports.summary import detection_finding
from kerasmed.tasks.depression.settings import DepressionSettings

_SOURCE = "Guo et al. 2022"
_NETWORKS = {
    "tdcn": f"A temporal dilated convolutional network ({_SOURCE})",
    "tcn": "A plain temporal convolutional network",
    "cnn": "A small convolutional network",
}


def wording_of(classes: Sequence[str], metrics: Metrics) -> Wording:
    names = {
        "f1_over_summary_statistics": "F1 less that of regression on summary statistics",
        "summary_statistics": "regression on summary statistics",
        "f1_network": "F1 of the network alone",
        "auc_network": "area under the ROC curve of the network alone",
        "always_positive": f'always "{classes[-1]}"',
    }
    if len(classes) == 2:
        names |= {"precision": NAMES["ppv"], "recall": "sensitivity"}
        finding = detection_finding(metrics, f'"{classes[1]}"')
        scoring = (
            f'The positive class was "{classes[1]}". The main metric was F1, beside sensitivity, specificity, the '
            "predictive values, the area under the ROC curve and the Brier score (Brier 1950)."
        )
    else:
        names |= {"f1": NAMES["macro_f1"], **class_names(classes)}
        finding = ""
        scoring = (
            "Each class was scored against the rest. The main metric was F1 and, like the Brier score (Brier 1950), "
            "it was averaged over the classes."
        )
    if "recalibrated_brier" in metrics:
        scoring += " The Brier score was also taken after logistic calibration (Platt 1999) on the other folds."
    return Wording(
        aim="screens for depression from facial behaviour",
        case="recording",
        label="Class",
        classes=classes,
        names=names,
        key_metrics=("sensitivity", "specificity", "ppv", "npv", "auc", "accuracy", "balanced_accuracy", "brier"),
        finding=finding,
        source=_SOURCE,
        scoring=scoring,
    )


def training_of(settings: DepressionSettings, classes: Sequence[str]) -> str:
    recipe = settings.resolved
    unsure = f" or had a confidence under {recipe.least_confidence:g}" if recipe.least_confidence else ""
    seating = " Each recording's resting face and seat were removed." if recipe.remove_seating else ""
    network = "A custom network" if settings.builder else _NETWORKS[settings.network]
    cues = listed([cue.replace("_", " ") for cue in settings.cues])
    seconds = f"{recipe.window_seconds:.0f} s"
    windows = (
        f"windows of {seconds}, whose scores were averaged" if recipe.sampling == "all" else f"the first {seconds}"
    )
    chosen = "The epoch and the threshold were" if recipe.fit_threshold and len(classes) == 2 else "The epoch was"
    baselines = ["that regression", "the commonest class"]
    if len(classes) == 2:
        baselines.append("a constant positive answer")
    model = {
        "best": "The model was the regression, unless the network was clearly better on the validation patients.",
        "network": "The model was the network.",
        "regression": "The model was the regression.",
    }[recipe.classifier]
    epochs = epochs_in_words(recipe.epochs, recipe.least_steps, recipe.batch_size)
    official = " The data set's official split was used." if settings.official_split else ""
    return (
        f"Frames in which the tracking of the face failed{unsure} were dropped, and the tracks were brought to "
        f"{recipe.frame_rate:g} frames a second.{seating} {network} read {cues} in {windows}. It was trained by "
        f"{'SGD' if recipe.optimizer == 'sgd' else 'Adam'} from a learning rate of {recipe.learning_rate:g}, for "
        f"{epochs}. {chosen} chosen on the validation patients. "
        "A logistic regression read each channel's level, spread, spectrum in octaves and kurtosis; which of these, "
        f"and its penalty, were chosen by cross-validation within each fold's training patients. {model} "
        f"The baselines were {listed(baselines)}.{official}"
    )
