"""One page on one scan, with all that a reader needs to check its grade. It names no one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kerasmed.imaging import template
from kerasmed.imaging.regions import READ_REGIONS
from kerasmed.reports import page
from kerasmed.reports.figures import photo
from kerasmed.reports.results import Picture, Section
from kerasmed.serving.card import Card
from kerasmed.tasks.bapl import figures, slices
from kerasmed.tasks.bapl.preparation import missing_of


def scan_page(card: Card, prepared: Mapping[str, Any], evidence: np.ndarray, row: Mapping[str, Any]) -> str:
    axis, places, title = 2, [26, 34, 42, 50, 58], "Axial planes"
    if plane := card.details["plane"]:
        axis, title = slices.PLANES[plane][0], f"Five of the {slices.COUNT} {plane} slices"
        offsets = template.mni_grid().axes()[axis].reshape(-1, 1) - slices.positions(plane)[1::2]
        places = np.abs(offsets).argmin(axis=0).tolist()
    numbers = {f"P(grade {name})": row[f"probability_{name}"] for name in card.contract["grades"]}
    numbers |= {"SUVR": row["suvr"]} | {name: row[f"suvr_{name}"] for name in READ_REGIONS}
    cells = {name: f"{value:.2f}" for name, value in numbers.items()}
    if row.get("centiloid_estimate") is not None:
        cells["Centiloids (PET-only estimate)"] = f"{row['centiloid_estimate']:.0f}"
    shown = np.where(missing_of(prepared), 0, prepared["volume"])
    views = [
        _enlarged(figures.overview(shown, None, axis, places), "Uptake, from SUVR 0 (black) to 3 (white)"),
        _enlarged(figures.overview(shown, evidence, axis, places), "Evidence for a grade above the lowest"),
    ]
    checks = [
        figures.suvr_in_cohort(float(row["suvr"]), card.details["suvr_by_grade"]),
        _enlarged(prepared["picture"], f"Registration, quality {prepared['quality']:.2f}"),
    ]
    sections = [
        Section(f"Grade {row['grade']}", table=pd.DataFrame([cells])),
        Section(title, "" if axis == 0 else "The patient's left is on the left.", pictures=views),
        Section("Checks", pictures=checks),
    ]
    warnings = [f"Needs review: {row['review_reason']}."] if row["needs_review"] else []
    return page.render(card.title, sections, simulated=card.simulated, warnings=warnings)


def _enlarged(pixels: np.ndarray, caption: str) -> Picture:
    return photo(pixels.repeat(2, axis=0).repeat(2, axis=1), caption)
