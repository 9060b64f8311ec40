"""Scoring the held-out scans, on each one's own grid."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from kerasmed.evaluation.intervals import Bootstrap, Estimate, ratio
from kerasmed.reports.results import Results, Section
from kerasmed.tasks.anomaly import figures, tally
from kerasmed.training.run_folder import Outcome

_COUNTS = ("bins", "voxels", "lesions", "peak")


def evaluate(outcomes: Sequence[Outcome], rate: float) -> Results:
    methods = outcomes[0]["methods"].tolist()
    scans = [(outcome, view) for outcome in outcomes for view in ("own", "inserted") if f"{view}_bins" in outcome]
    bootstrap = Bootstrap([outcome.case.patient for outcome, _ in scans])
    found = {
        method: tally.metrics([{key: o[f"{view}_{key}"][index] for key in _COUNTS} for o, view in scans], bootstrap)
        for index, method in enumerate(methods)
    }
    own, ill = found[methods[0]], [(o, view) for o, view in scans if o[f"{view}_voxels"][0, 2]]
    rows = [
        {"method": method, "threshold": ", ".join(dict.fromkeys(f"{o['thresholds'][index]:.3f}" for o in outcomes))}
        | {"the cycle's AUPRC less this one's": str(own["auprc"] - found[method]["auprc"]) if index else ""}
        for index, method in enumerate(methods)
    ]
    setup = (
        f"The model is the {methods[0]} cycle. Lesions sought in each contrast: {', '.join(outcomes[0]['kinds'])}. "
        f"Each threshold is set to flag {100 * rate:g}% of healthy brain. {tally.RULES}"
    )
    sections = [Section("Methods compared", setup, pd.DataFrame(rows), [figures.curves(ill, methods)] if ill else [])]
    if ill:
        text = "The true lesions are outlined in green, and each method's mask in blue. The first contrast is shown."
        sections.append(Section("Best, median and worst case", text, pictures=figures.examples(ill, methods)))
    text = "Lesions have no class of their own. One that passes for a tissue of its own intensity does not show."
    shares = sum(outcome[f"{view}_segmented"] for outcome, view in scans)
    sections.append(Section("The segmentor's output", text, pictures=[figures.segmented(np.asarray(shares))]))
    learnt = bool(own["auprc"].value > 2 * own["prevalence_percent"].value / 100) or not ill
    return Results(
        own,
        {method: found[method] for method in methods[1:]} | {"chance": tally.chance(own)},
        pd.DataFrame(map(_row, outcomes)),
        sections,
        _warnings(outcomes, found, rate, learnt),
        learnt,
    )


def _row(outcome: Outcome) -> dict[str, float]:
    row = {}
    for view, prefix in {"own": "", "inserted": "simulated_"}.items():
        if f"{view}_voxels" in outcome:
            (hit, flagged, true, _), ml = outcome[f"{view}_voxels"][0], outcome[f"{view}_voxel_ml"][0]
            row[f"{prefix}lesion_ml"], row[f"{prefix}score"] = flagged * ml, outcome[f"{view}_peak"][0]
            row[f"{prefix}true_lesion_ml"] = true * ml
            row[f"{prefix}dice"] = ratio(2 * hit, flagged + true) if true else np.nan
    return {name: round(float(value), 4) for name, value in row.items()}


def _warnings(
    outcomes: Sequence[Outcome], found: Mapping[str, Mapping[str, Estimate]], rate: float, learnt: bool
) -> list[str]:
    own, *_ = found.values()
    flagged, ways = own["healthy_flagged_percent"].value, Counter(str(o.prepared["found_by"]) for o in outcomes)
    inserted = sum("inserted_bins" in outcome for outcome in outcomes)
    faults = {
        "The lesions are simulated: no scan had a mask, so they were put into copies of the held-out scans. "
        "Real lesions may be harder.": inserted,
        f"{len(outcomes) - inserted} scans failed preparation once lesions were put in, and count only as healthy.": (
            0 < inserted < len(outcomes)
        ),
        "No held-out scan has a lesion, so only false positives were measured.": np.isnan(own["auprc"].value),
        "Nothing was learnt: the AUPRC is under twice the prevalence.": not learnt,
        "Every mask is empty.": not flagged and not own["dice"].value > 0,
        "Plain thresholding has a higher AUPRC than the cycle.": found["threshold"]["auprc"].value > own["auprc"].value,
        f"The mask flags {flagged:.2g}% of healthy brain, not the {100 * rate:g}% that it was set for.": not (
            0.5 <= flagged / (100 * rate) <= 2
        ),
        "With so few patients, thresholds were set on the training scans, and may flag too much.": not all(
            outcome["held_out_threshold"] for outcome in outcomes
        ),
        f"{ways['outline']} held-out scans could not be registered, and were placed by their outline.": ways["outline"],
    }
    return [text for text, applies in faults.items() if applies]
