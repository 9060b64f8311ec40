"""The metrics, table, warnings and report sections of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from kerasmed.data.masks import write_mask
from kerasmed.evaluation.intervals import Bootstrap, Estimate
from kerasmed.reports.names import title_of
from kerasmed.reports.results import Metrics, Results, Section, Wording
from kerasmed.tasks.anomaly import figures
from kerasmed.tasks.anomaly.outcomes import INSERTED, OWN, HeldOutScan, held_out_scans
from kerasmed.tasks.anomaly.scoring import RULES, score
from kerasmed.tasks.anomaly.settings import AnomalySettings
from kerasmed.tasks.anomaly.threshold import CONFIDENCE, promise_in_words
from kerasmed.tasks.anomaly.thresholding import Thresholding
from kerasmed.tasks.anomaly.wording import METHODS, with_training
from kerasmed.training.run_folder import Outcome


def evaluate(outcomes: Sequence[Outcome], settings: AnomalySettings) -> Results:
    false_positive_rate = settings.false_positive_rate
    scans = [scan for outcome in outcomes for scan in held_out_scans(outcome)]
    case_of = [index for index, outcome in enumerate(outcomes) for _ in held_out_scans(outcome)]
    results = score([scan.outcome.case.patient for scan in scans], [scan.counts for scan in scans], case_of)
    metrics = {**results.metrics, "healthy_within_rate": _within_rate(scans, false_positive_rate)}
    is_promised = all(outcome["is_promised"] for outcome in outcomes)
    promise = promise_in_words(false_positive_rate, is_promised)
    with_lesions = [scan for scan in scans if scan.model_counts.lesion_voxels]

    methods = outcomes[0]["methods"].tolist()
    titles = [METHODS[method] for method in methods]
    wording = with_training(
        results.wording,
        settings,
        methods,
        promise=promise,
        is_threshold_held_out=all(outcome["held_out_threshold"] for outcome in outcomes),
        has_simulated_lesions=any(scan.variant == INSERTED for scan in scans),
    )
    text = (
        f"The model is the {titles[0]}. Lesions sought in each contrast: {', '.join(outcomes[0]['kinds'])}. "
        f"{promise} {RULES}"
    )
    curves = [figures.curves(with_lesions, titles)] if with_lesions else []
    sections = [Section("Methods compared", text, _comparison(outcomes, results, wording), curves)]
    if with_lesions:
        text = (
            "The true lesions are outlined in green, and each method's mask in blue. The first contrast is shown. "
            "Every held-out mask is in the folder masks/, on its scan's own grid, for a viewer to lay over it."
        )
        sections.append(Section("Best, median and worst case", text, pictures=figures.examples(with_lesions, titles)))
    sections += results.sections
    text = "Lesions have no class of their own. One that passes for a tissue of its own intensity does not show."
    sections.append(Section("The segmentor's output", text, pictures=[figures.tissue_histograms(scans)]))

    warnings = _scan_warnings(outcomes, scans) + _metric_warnings(metrics, results.baselines, is_promised)
    return replace(
        results,
        metrics=metrics,
        predictions=pd.DataFrame(map(_row, outcomes)),
        sections=sections,
        warnings=warnings,
        learnt=_has_learnt(metrics),
        wording=wording,
        masks={path: partial(_write_mask, scan, name) for scan in scans for name, path in _mask_files(scan).items()},
    )


def _within_rate(scans: Sequence[HeldOutScan], false_positive_rate: float) -> Estimate:
    """The share of healthy scans that have no more than this flagged."""
    counts = [scan.model_counts for scan in scans]
    shares = [np.nan if each.lesion_voxels else each.flagged_voxels / each.scored_voxels for each in counts]
    is_within = np.where(np.isnan(shares), np.nan, np.less_equal(shares, false_positive_rate))
    return Bootstrap([scan.outcome.case.patient for scan in scans]).share(is_within)


def _has_learnt(metrics: Metrics) -> bool:
    """Without lesions, there is nothing to show that it has not."""
    auprc = metrics["auprc"].value
    return bool(np.isnan(auprc) or auprc > 2 * metrics["prevalence_percent"].value / 100)


def _comparison(outcomes: Sequence[Outcome], results: Results, wording: Wording) -> pd.DataFrame:
    rows = []
    for index, method in enumerate(outcomes[0]["methods"].tolist()):
        thresholds = dict.fromkeys(f"{outcome['thresholds'][index]:.3f}" for outcome in outcomes)
        auprc = results.baselines.get(method, results.metrics)["auprc"]
        lead = results.metrics["auprc"] - auprc if index else ""
        rows.append([title_of(method, wording), ", ".join(thresholds), auprc, lead])
    return pd.DataFrame(rows, columns=["Method", "Threshold", "AUPRC", "The model's less this one's"])


def _row(outcome: Outcome) -> dict[str, float | str]:
    row: dict[str, float | str] = {}
    for scan in held_out_scans(outcome):
        prefix = "simulated_" if scan.variant == INSERTED else ""
        counts = scan.model_counts
        for name in ("lesion_ml", "score", "true_lesion_ml", "dice"):
            row[prefix + name] = round(float(getattr(counts, name)), 4)
        row |= {prefix + name: path for name, path in _mask_files(scan).items()}
    return row


def _mask_files(scan: HeldOutScan) -> dict[str, str]:
    """Where in the run folder each of the scan's masks goes."""
    file = f"{scan.outcome.case.id}.nii.gz"
    if scan.variant == OWN:
        return {"mask": f"masks/{file}"}
    return {"mask": f"masks/simulated_found/{file}", "true_mask": f"masks/simulated_true/{file}"}


def _write_mask(scan: HeldOutScan, name: str, path: Path) -> None:
    write_mask(path, scan.unpacked(name), scan.outcome.case.source)


def _scan_warnings(outcomes: Sequence[Outcome], scans: Sequence[HeldOutScan]) -> list[str]:
    warnings = []
    if inserted := sum(scan.variant == INSERTED for scan in scans):
        warnings.append(
            "The lesions are simulated: no scan had a mask, so they were put into copies of the held-out scans. "
            "Real lesions may be harder."
        )
        if failed := len(outcomes) - inserted:
            warnings.append(f"{failed} scans failed preparation once lesions were put in, and count only as healthy.")
    if not all(outcome["held_out_threshold"] for outcome in outcomes):
        warnings.append("With so few patients, thresholds were set on the training scans, and may flag too much.")
    if by_outline := sum(outcome.prepared["found_by"] == "outline" for outcome in outcomes):
        warnings.append(f"{by_outline} held-out scans could not be registered, and were placed by their outline.")
    if refused := sum(not scan["valid"] for scan in scans if scan.variant == OWN):
        warnings.append(f"The exported model would refuse {refused} of these scans as not valid.")
    return warnings


def _metric_warnings(metrics: Metrics, baselines: Mapping[str, Metrics], is_promised: bool) -> list[str]:
    auprc = metrics["auprc"].value
    flagged_percent = metrics["healthy_flagged_percent"].value

    warnings = []
    if np.isnan(auprc):
        warnings.append("No held-out scan has a lesion, so only false positives were measured.")
    if not _has_learnt(metrics):
        warnings.append("Nothing was learnt: the AUPRC is under twice the prevalence.")
    if not flagged_percent and not metrics["dice"].value > 0:
        warnings.append("Every mask is empty.")
    if baselines[Thresholding.name]["auprc"].value > auprc:
        warnings.append("Plain thresholding has a higher AUPRC than the cycle.")
    if is_promised and metrics["healthy_within_rate"].high < CONFIDENCE:
        warnings.append("More healthy test scans pass the false-positive rate than the threshold promises.")
    return warnings
