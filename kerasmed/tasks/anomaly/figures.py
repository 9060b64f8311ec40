"""The figures of the anomaly report. They show the bare brain, and so no face."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from kerasmed.evaluation.detection import precision_recall
from kerasmed.imaging.tissues import TISSUES
from kerasmed.reports.figures import drawn
from kerasmed.reports.results import Picture
from kerasmed.training.run_folder import Outcome

Scans = Sequence[tuple[Outcome, str]]  # each with which view of it: "own", or "inserted" with simulated lesions


def curves(scans: Scans, methods: Sequence[str]) -> Picture:
    figure = Figure((5.6, 3.4), layout="constrained")
    axes = figure.subplots()
    precisions, recalls = precision_recall(np.asarray(sum(outcome[f"{view}_bins"] for outcome, view in scans)))
    for method, precision, recall in zip(methods, precisions, recalls, strict=True):
        axes.step(recall, precision, label=method)
    axes.axhline(precisions[0, -1], color="grey", linestyle=":", label="chance")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    figure.legend(loc="outside right upper")
    return drawn(figure, "Voxels, pooled over the scans with lesions")


def examples(scans: Scans, methods: Sequence[str]) -> list[Picture]:
    hit, flagged, true, _ = np.array([outcome[f"{view}_voxels"][0] for outcome, view in scans]).T
    dice = 2 * hit / (flagged + true)
    ranked = np.argsort(-dice)
    return [
        _side_by_side(scans[index], methods, f"{rank}: case {scans[index][0].number}, Dice {dice[index]:.3f}")
        for rank, index in {"Best": ranked[0], "Median": ranked[len(ranked) // 2], "Worst": ranked[-1]}.items()
    ]


def segmented(histograms: np.ndarray) -> Picture:
    """The paper's plot, from `tally.segmented`."""
    figure = Figure((10, 2.6), layout="constrained")
    regions = ("fluid", "grey matter", "white matter", "lesions")
    for axes, region, counts in zip(figure.subplots(1, 4, sharey=True), regions, histograms, strict=True):
        for tissue, each in zip(TISSUES, counts, strict=True):
            axes.stairs(each / max(1, each.sum()), np.linspace(0, 1, len(each) + 1), label=tissue, linewidth=1.5)
        axes.set(title=f"within {region}", xlabel="probability")
    figure.axes[0].set(ylabel="share of voxels")
    figure.axes[0].legend()
    return drawn(figure)


def _side_by_side(scan: tuple[Outcome, str], methods: Sequence[str], caption: str) -> Picture:
    outcome, view = scan
    figure = Figure((1.45 * len(methods) + 0.4, 7), layout="constrained")
    panels, truth = figure.subplots(4, len(methods), squeeze=False), np.rot90(outcome[f"{view}_outline"])
    views = np.rot90(outcome[f"{view}_views"].astype(np.float32), axes=(2, 3))
    for column, method, threshold, each in zip(panels.T, methods, outcome["thresholds"], views, strict=True):
        image, redrawn, heat, mask = each
        for axes, plane in zip(column, (image, redrawn, heat, image), strict=True):
            colours, top = ("magma", 2 * threshold) if plane is heat else ("gray", 1.8)
            axes.imshow(plane, cmap=colours, vmin=0, vmax=top)
            axes.set(xticks=[], yticks=[])
        for outline, colour in ((truth, "lime"), (mask, "deepskyblue")):
            if outline.any():
                column[3].contour(outline, [0.5], colors=colour, linewidths=0.9)
        column[0].set(title=method)
    for axes, name in zip(panels[:, 0], ("input", "reconstruction", "residual", "truth and mask"), strict=True):
        axes.set(ylabel=name)
    return drawn(figure, caption + ", with simulated lesions" * (view == "inserted"))
