"""What a cross-validation adds to the scores: its report's sections and warnings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kerasmed.reports import figures
from kerasmed.reports.results import Results, Section
from kerasmed.tasks.depression.recipe import Recipe
from kerasmed.tasks.depression.rows import row_of
from kerasmed.tasks.depression.scoring import Answers, score
from kerasmed.tasks.depression.settings import DepressionSettings
from kerasmed.tasks.depression.wording import training_of
from kerasmed.training.run_folder import Outcome, stack

MOST_TRACES = 60


def evaluate(outcomes: Sequence[Outcome], classes: Sequence[str], settings: DepressionSettings) -> Results:
    recipe = settings.resolved
    cases = [outcome.case for outcome in outcomes]
    rows = pd.DataFrame([row_of(outcome, outcome.prepared, classes, recipe.window) for outcome in outcomes])
    folds = np.array([outcome.fold for outcome in outcomes])
    regression, network = (_answers(outcomes, name) for name in ("regression", "network"))
    results = score(cases, rows, classes, stack(outcomes, "commonest"), regression, network, folds)

    by_class = {name: [outcome for outcome in outcomes if outcome.case.label == name] for name in classes}
    sections = [*results.sections, _choices(outcomes)]
    if "attention" in outcomes[0]:
        sections.append(_attention(by_class, settings.cues))
    sections.append(_score_over_time(by_class, recipe.window_seconds))
    warnings = [*results.warnings, *_warnings(outcomes, recipe)]
    finding = f"{results.wording.finding} {_chosen_in_words(outcomes)}".strip()
    wording = replace(results.wording, training=training_of(settings, classes), finding=finding)
    return replace(results, sections=sections, warnings=warnings, wording=wording)


def _answers(outcomes: Sequence[Outcome], name: str) -> Answers:
    probabilities = stack(outcomes, name)
    if probabilities.shape[1] > 2:
        return Answers(probabilities.argmax(axis=1), probabilities)
    is_positive = probabilities[:, 1] >= stack(outcomes, f"{name}_threshold").astype(np.float32)
    return Answers(is_positive.astype(int), probabilities)


def _answering(outcomes: Sequence[Outcome]) -> dict[int, str]:
    """What answered in each fold."""
    return dict(sorted({outcome.fold: str(outcome["answering"]) for outcome in outcomes}.items()))


def _chosen_in_words(outcomes: Sequence[Outcome]) -> str:
    folds = _answering(outcomes)
    count = sum("regression" in words for words in folds.values())
    if not count:
        return ""
    where = "" if count == len(folds) else f" in {count} of the {len(folds)} folds"
    return f"The model was the regression on summary statistics{where}, not the network."


def _choices(outcomes: Sequence[Outcome]) -> Section:
    table = pd.DataFrame(_answering(outcomes).items(), columns=["Fold", "Model"])
    text = (
        "A regression on levels reads the resting face and the head's angle, which may tell of the person or the "
        "camera and not of behaviour. The exported model's card says which of the two it is."
    )
    return Section("Network or regression", text, table)


def _attention(by_class: dict[str, list[Outcome]], cues: Sequence[str]) -> Section:
    table = pd.DataFrame({"Cue": [cue.replace("_", " ") for cue in cues]})
    for name, outcomes in by_class.items():
        if outcomes:
            table[name] = stack(outcomes, "attention").mean(axis=0, dtype=float).round(3)
    text = "The mean weight, from 0 to 1, that the network gave each cue's features. It is not a measure of cause."
    return Section("Attention by cue", text, table)


def _score_over_time(by_class: dict[str, list[Outcome]], window_seconds: float) -> Section:
    figure = Figure((3.6 * len(by_class), 2.8), layout="constrained")
    panels = figure.subplots(1, len(by_class), sharey=True)
    for index, (name, outcomes) in enumerate(by_class.items()):
        axes = panels[index]
        shown_class = 1 if len(by_class) == 2 else index
        for outcome in outcomes[:MOST_TRACES]:
            scores = outcome["window_probabilities"][:, shown_class]
            seconds = (np.arange(len(scores)) + 0.5) * window_seconds
            axes.plot(seconds, scores, ".-", color=f"C{index}", alpha=0.25)
        axes.set(title=figures.literal(name), xlabel="tracked seconds", ylabel="score", ylim=(-0.02, 1.02))
    caption = f"Each window's score, one line a recording, for up to {MOST_TRACES} of each class."
    return Section("Score over time", pictures=[figures.drawn(figure, caption)])


def _warnings(outcomes: Sequence[Outcome], recipe: Recipe) -> list[str]:
    warnings = []
    if short := sum(len(outcome.prepared["times"]) < recipe.window for outcome in outcomes):
        seconds = recipe.window_seconds
        warnings.append(f"{short} recordings are shorter than the window of {seconds:.0f} s, and were looped.")
    if noted := sum(str(outcome.prepared["notes"]) != "" for outcome in outcomes):
        warnings.append(f"{noted} recordings had a cut-off row or several faces: see the notes in predictions.csv.")
    if invalid := np.count_nonzero(~stack(outcomes, "valid")):
        warnings.append(f"{invalid} recordings are so unlike the others that the exported model would refuse them.")
    return warnings
