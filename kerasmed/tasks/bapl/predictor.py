"""Grading raw scans with an exported model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from kerasmed.data.cases import Case
from kerasmed.data.pet import check_pet
from kerasmed.data.volume import Volume
from kerasmed.data.volumes import read_header, write_volume
from kerasmed.errors import InputError
from kerasmed.imaging import regions, template
from kerasmed.imaging.geometry import Grid, blur
from kerasmed.reports.results import Results
from kerasmed.serving.card import Card
from kerasmed.serving.outputs import Outputs
from kerasmed.serving.predictor import Model, Predictor
from kerasmed.serving.settings import PredictSettings
from kerasmed.tasks.bapl import slices
from kerasmed.tasks.bapl.centiloids import StandardMasks, centiloids
from kerasmed.tasks.bapl.preparation import PetPreparation, registration_of


class BaplPredictor(Predictor):
    modality = "PT"

    def __init__(self, card: Card, settings: PredictSettings) -> None:
        super().__init__(card, settings)
        self.labels = card.contract["grades"]
        self.masks = StandardMasks(settings.centiloid_masks) if settings.centiloid_masks else None

    def prepare(self, case: Case) -> Mapping[str, Any]:
        check_pet(case.source)
        return PetPreparation(plain=self.card.format == 1)(case)

    def inputs(self, prepared: Mapping[str, Any]) -> Mapping[str, np.ndarray]:
        return {"volume": prepared["volume"][None].astype(np.float32)}

    def answer(self, case: Case, prepared: Mapping[str, Any], model: Model, outputs: Outputs) -> Mapping[str, Any]:
        answer = {name: values[0] for name, values in model(self.inputs(prepared)).items()}
        tracer, stated = prepared["tracer"], self.settings.tracer
        if tracer and stated and tracer != stated:
            raise InputError(f"its header says that the tracer is {tracer}, but --tracer says {stated}.")
        tracer = tracer or stated
        reasons = self._reasons_for_review(answer, tracer)
        row = {
            "grade": str(answer["grade"]),
            **dict(zip((f"probability_{name}" for name in self.labels), answer["probabilities"], strict=True)),
            "suvr": answer["suvr"],
            **dict(zip((f"suvr_{name}" for name in regions.READ_REGIONS), answer["regional_suvr"], strict=True)),
            "suvr_grade": str(answer["suvr_grade"]),
            "registration_quality": round(prepared["quality"], 3),
            "frames": prepared["frames"],
            "needs_review": bool(reasons),
            "review_reason": "; ".join(reasons),
        }
        if self.masks:
            row["standard_suvr"] = self.masks.suvr(prepared["volume"])
            row["centiloid_estimate"] = centiloids(row["standard_suvr"], tracer)
        if not self.settings.table_only:
            self._write_map_and_page(case, prepared, evidence_in_mni(answer["evidence"], self.card), row, outputs)
        return row

    def score(self, cases: Sequence[Case], answers: pd.DataFrame) -> Results:
        from kerasmed.evaluation.intervals import Bootstrap
        from kerasmed.tasks.bapl.evaluation import score_grades
        from kerasmed.tasks.bapl.regional_baseline import RegionalBaseline

        grades, bootstrap = self.labels, Bootstrap([case.patient for case in cases])
        truth, predicted, by_suvr = (
            np.array([grades.index(name) for name in names])
            for names in ([case.label for case in cases], answers["grade"], answers["suvr_grade"])
        )
        probabilities = answers[[f"probability_{name}" for name in grades]].to_numpy(float)
        baselines = {"commonest": np.full_like(truth, np.bincount(truth).argmax()), "suvr": by_suvr}
        if fitted := self.card.details.get("regional_baseline"):
            regional_suvr = answers[[f"suvr_{name}" for name in regions.READ_REGIONS]].to_numpy(float)
            baselines["regional"] = RegionalBaseline(**fitted)(regional_suvr)
        suvr = answers["suvr"].to_numpy(float)
        metrics, others, sections = score_grades(bootstrap, grades, truth, predicted, probabilities, suvr, baselines)
        metrics["referred_share"] = bootstrap.share(answers["needs_review"].to_numpy(bool))
        return Results(metrics, others, answers, sections)

    def _reasons_for_review(self, answer: Mapping[str, Any], tracer: str | None) -> list[str]:
        reasons = []
        if answer["suvr_grade"] != answer["grade"]:
            reasons.append(f"SUVR gives grade {answer['suvr_grade']}")
        elif answer["needs_review"]:
            reasons.append("the network is unsure")
        if tracer and tracer not in self.card.details["tracers"]:
            reasons.append(f"no training scan was recorded as {tracer}")
        return reasons

    def _write_map_and_page(
        self, case: Case, prepared: Mapping[str, Any], evidence: np.ndarray, row: Mapping[str, Any], outputs: Outputs
    ) -> None:
        from kerasmed.tasks.bapl.scan_page import scan_page

        header = read_header(case.source)
        native = registration_of(prepared).to_scan(evidence, Grid(header.shape[:3], header.affine))
        with outputs.file(f"{case.id}_evidence.nii.gz") as draft:
            write_volume(draft, native, case.source)
        with outputs.file(f"{case.id}.html") as draft:
            draft.write_text(scan_page(self.card, prepared, evidence, row), encoding="utf-8")


def evidence_in_mni(evidence: np.ndarray, card: Card) -> np.ndarray:
    """The model's coarse map on the 2 mm grid, within the tissue that the model reads."""
    grid, plane = template.mni_grid(), card.details["plane"]

    def enlarged(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return ndimage.zoom(values, np.divide(shape, values.shape), order=1, mode="nearest", grid_mode=True)

    if plane:
        across, up = np.delete(grid.shape, slices.PLANES[plane][0])
        return slices.to_volume(enlarged(evidence, (slices.COUNT, up, across)), plane) * template.brain()
    masks = [regions.masks()[name] for name in regions.READ_REGIONS]
    if evidence.shape[1:] == (len(masks), 2):
        left, right = regions.hemispheres().values()
        by_region = [on_left * left + on_right * right for on_left, on_right in evidence[0]]
        return np.select(masks, by_region).astype(np.float32)
    cortex = np.any(masks, axis=0).astype(np.float32)
    # Single cells are noisy; the network itself only uses their means over the cortex.
    total, weight = (
        blur(Volume(each, grid.affine), 20).data for each in (enlarged(evidence[0], grid.shape) * cortex, cortex)
    )
    return total / weight.clip(1e-3) * cortex
