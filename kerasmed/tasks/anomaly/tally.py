"""One scan's answer, reduced to the counts that the metrics are made of."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kerasmed.evaluation import detection
from kerasmed.evaluation.classification import auc
from kerasmed.evaluation.intervals import NOT_NEGATIVE, Bootstrap, Estimate, Statistic, ratio
from kerasmed.tasks.anomaly.space import CEILING, OwnGrid
from kerasmed.training.store import Arrays

SHARE_BINS = 20
_PEAK_ML = 0.5  # a scan's score is the mean heat of this much of it, at the hottest
RULES = (
    "AUPRC, Dice and prevalence pool the brain voxels of the scans that have lesions; a random map's AUPRC is the "
    "prevalence. Dice is the mask's, at a threshold that no test scan had a say in. The upper bound is the "
    "best-possible Dice that papers quote: its threshold is chosen on the test scans' own masks, so it cannot be had "
    "in use. A lesion is found, and a flagged part is right, when the other mask covers "
    f"{detection.LEAST_OVERLAP:.0%} of it. Scan AUC tells scans with lesions from healthy ones by their "
    "hottest half millilitre."
)


def count(heat: np.ndarray, mask: np.ndarray, truth: np.ndarray, own: OwnGrid) -> dict[str, Any]:
    """All on the scan's own grid. A lesion outside the brain mask, or in its eroded rim, counts as missed."""
    judged = own.brain | truth
    return {
        "bins": detection.binned(heat[judged], truth[judged], CEILING),
        "voxels": [np.count_nonzero(each) for each in (mask & truth, mask, truth, judged)],
        "lesions": [*detection.parts_covered(truth, mask), *detection.parts_covered(mask, truth)],
        "peak": peak(heat, own),
        "voxel_ml": own.voxel_ml,
    }


def peak(heat: np.ndarray, own: OwnGrid) -> float:
    voxels = int(np.ceil(_PEAK_ML / own.voxel_ml))
    return float(np.partition(heat[own.brain], -voxels)[-voxels:].mean())


def segmented(shares: np.ndarray, scan: Arrays) -> np.ndarray:
    """Histograms of the segmentor's three outputs within fluid, grey matter, white matter and lesions."""
    regions = [np.zeros(shares.shape[:3], bool)] * 3
    if "tissues" in scan:
        labels = scan["tissues"].argmax(axis=3)
        regions = [scan["healthy"] & (labels == index) for index in range(3)]
    within = [shares[region] for region in (*regions, scan["lesion"] & shares.any(axis=3))]
    return np.array([[np.histogram(each, SHARE_BINS, (0, 1))[0] for each in values.T] for values in within])


def metrics(counts: Sequence[Arrays], bootstrap: Bootstrap) -> dict[str, Estimate]:
    """Voxels and lesions are pooled over the scans that have lesions; false positives over those that have none."""
    (hit, flagged, true, judged), (found, lesions, real, parts) = (
        np.array([each[key] for each in counts]).T for key in ("voxels", "lesions")
    )
    ill = true > 0
    healthy = ill if ill.all() else ~ill  # with no healthy scan, the healthy tissue of the others stands in
    bins = np.array([each["bins"] for each in counts], float)
    with_lesions = bootstrap.within(ill)

    def pooled(part: np.ndarray, whole: np.ndarray) -> Statistic:
        return lambda weights: ratio(weights @ part, weights @ whole)

    dice = pooled(2 * hit, flagged + true)

    def auprc(weights: np.ndarray) -> np.ndarray:
        return detection.average_precision(np.tensordot(weights, bins, 1))

    def upper_bound(weights: np.ndarray) -> np.ndarray:
        """The mask is a candidate too: rid of its small parts, it can beat every plain threshold."""
        return np.fmax(detection.best_dice(np.tensordot(weights, bins, 1)), dice(weights))

    false_percent = pooled(100 * (flagged - hit), judged - true)
    return {
        "auprc": with_lesions.score(auprc, true),
        "dice": with_lesions.score(dice, flagged + true),
        "dice_by_patient": with_lesions.share(ratio(2 * hit, flagged + true)),
        "dice_upper_bound": with_lesions.score(upper_bound, true),
        "lesion_recall": with_lesions.score(pooled(found, lesions), lesions),
        "lesion_precision": with_lesions.score(pooled(real, parts), parts),
        "scan_auc": auc(bootstrap, ill, np.array([each["peak"] for each in counts], float)),
        "healthy_flagged_percent": bootstrap.within(healthy).estimate(false_percent, NOT_NEGATIVE),
        "prevalence_percent": with_lesions.estimate(pooled(100 * true, judged), NOT_NEGATIVE),
    }


def chance(found: dict[str, Estimate]) -> dict[str, Estimate]:
    """A random heat map's AUPRC is the prevalence."""
    percent = found["prevalence_percent"]
    return {"auprc": replace(percent, value=percent.value / 100, draws=percent.draws / 100)}
