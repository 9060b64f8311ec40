"""Scoring the held-out masks, by case in 3D on each scan's own grid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kerasmed.data.cases import Case
from kerasmed.data.pictures import is_picture
from kerasmed.evaluation.intervals import Bootstrap, Estimate, ratio
from kerasmed.evaluation.segmentation import Scores, diagonal, score
from kerasmed.reports.overlays import overlay
from kerasmed.reports.results import Picture, Results, Section
from kerasmed.tasks.segmentation.classes import Classes
from kerasmed.tasks.segmentation.planes import fullest_plane
from kerasmed.tasks.segmentation.sizes import sizes
from kerasmed.training.run_folder import Outcome

BASELINES = ("unet", "average_mask")


def evaluate(outcomes: Sequence[Outcome], classes: Classes, tolerance: float) -> Results:
    def scores_of(outcome: Outcome, method: str) -> list[Scores]:
        truth = classes.indices(outcome.prepared["mask"])
        return score_case(truth, outcome[method], outcome.prepared["spacing"], classes, tolerance)

    methods = [method for method in ("model", *BASELINES) if method in outcomes[0]]
    scores = {method: np.array([scores_of(each, method) for each in outcomes]) for method in methods}
    pictures = is_picture(outcomes[0].case.source.path)
    true = pd.DataFrame(sizes(classes.indices(o.prepared["mask"]), o.prepared, classes, pictures) for o in outcomes)
    predicted = pd.DataFrame(sizes(o["model"], o.prepared, classes, pictures) for o in outcomes)
    farthest = max(diagonal(o["model"].shape, o.prepared["spacing"].tolist()) for o in outcomes)
    found = summarise([outcome.case for outcome in outcomes], scores, true, predicted, classes, tolerance, farthest)
    learnt = bool(found.metrics["dice"].value > found.baselines["average_mask"]["dice"].value)
    warnings = [] if learnt else ["The model does no better than giving every case the average training mask."]
    sections = [
        Section(
            "Best, median and worst case", pictures=_examples(outcomes, found.predictions["dice"].to_numpy(), classes)
        ),
        Section("Plan", "From each fold's training cases alone.", _plans(outcomes)),
    ]
    return replace(found, sections=[*found.sections, *sections], warnings=[*warnings, *found.warnings], learnt=learnt)


def summarise(
    cases: Sequence[Case],
    scores: Mapping[str, np.ndarray],
    true: pd.DataFrame,
    predicted: pd.DataFrame,
    classes: Classes,
    tolerance: float,
    farthest: float,
) -> Results:
    """From each method's `score_case` of every case, and the model's and the truth's `sizes`.

    `farthest` is the longest `diagonal` of any case.
    """
    bootstrap = Bootstrap([case.patient for case in cases])

    def estimates(values: np.ndarray) -> Mapping[str, Estimate]:
        dice, hd95, surface_dice = values.T
        return {
            "dice": bootstrap.share(dice),
            "hd95": bootstrap.mean(hd95, (0, farthest)),
            "surface_dice": bootstrap.share(surface_dice),
        }

    baselines = {method: estimates(_over_classes(values)) for method, values in scores.items()}
    metrics, by_case, names = baselines.pop("model"), _over_classes(scores["model"]), list(classes.structures)
    is_true, is_found = true.to_numpy() > 0, predicted.to_numpy() > 0

    columns = dict(zip(Scores._fields, by_case.T, strict=True))
    rows = []
    for index, name in enumerate(names):
        columns |= {f"{name}_{key}": scores["model"][:, index, at] for at, key in enumerate(Scores._fields)}
        counts = {"cases": is_true, "missed": is_true & ~is_found, "invented": is_found & ~is_true}
        rows.append(
            {"class": name}
            | {key.replace("_", " "): str(e) for key, e in estimates(scores["model"][:, index]).items()}
            | {key: str(flags[:, index].sum()) for key, flags in counts.items()}
            | ({"U-Net dice": str(bootstrap.share(scores["unet"][:, index, 0]))} if "unet" in scores else {})
        )
    unit = "pixels" if is_picture(cases[0].source.path) else "mm"
    rules = (
        f"hd95 is the 95% Hausdorff distance in {unit}; surface Dice allows {tolerance:g} {unit}. A class in neither "
        "the true nor the predicted mask of a case is left out of that case. A missed or invented one counts, with "
        "Dice 0 and a distance of the image's diagonal. Means are over classes, then a patient's cases, then patients."
    )
    if classes.regions:
        rules += " The classes are the regions of dataset.json, each with all of its labels."
    if "unet" in baselines:
        rules += f" The model's Dice less the U-Net's is {metrics['dice'] - baselines['unet']['dice']}."
    never = [name for name, found in zip(names, is_found.any(axis=0), strict=True) if not found]
    warning = (
        "Every prediction is all background." if len(never) == len(names) else f"Never predicted: {', '.join(never)}."
    )
    table = pd.concat([pd.DataFrame(columns), predicted, true.add_prefix("true_")], axis=1)
    return Results(
        metrics, baselines, table, [Section("By class", rules, pd.DataFrame(rows))], [warning] if never else []
    )


def score_case(
    truth: np.ndarray, predicted: np.ndarray, spacing: np.ndarray, classes: Classes, tolerance: float
) -> list[Scores]:
    return [
        score(np.isin(truth, indices), np.isin(predicted, indices), spacing.tolist(), tolerance=tolerance)
        for indices in classes.structures.values()
    ]


def _over_classes(scores: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(scores, axis=1), np.isfinite(scores).sum(axis=1))


def _examples(outcomes: Sequence[Outcome], dice: np.ndarray, classes: Classes) -> list[Picture]:
    ranked = [index for index in np.argsort(-dice) if np.isfinite(dice[index])]
    chosen = {"Best": ranked[0], "Median": ranked[len(ranked) // 2], "Worst": ranked[-1]} if ranked else {}
    pictures = []
    for rank, index in chosen.items():
        outcome, case = outcomes[index], outcomes[index].prepared
        image, masks, steps = fullest_plane(case, [classes.indices(case["mask"]), outcome["model"]])
        pictures.append(
            overlay(image, masks[0], masks[1], steps, f"{rank}: case {outcome.number}, Dice {dice[index]:.3f}")
        )
    return pictures


def _plans(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    plans = {f"fold {each.fold}": dict(each["plan"].tolist()) for each in sorted(outcomes, key=lambda each: each.fold)}
    return pd.DataFrame(plans).reset_index(names="")
