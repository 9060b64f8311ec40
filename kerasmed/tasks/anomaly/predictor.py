"""Heat maps and lesion masks for new scans, from an exported model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kerasmed.data.cases import Case, Source
from kerasmed.data.contrasts import find_scans, without_companions
from kerasmed.data.images import read_image
from kerasmed.data.masks import write_mask
from kerasmed.data.sources import find_sources
from kerasmed.errors import InputError, raise_problems
from kerasmed.evaluation.intervals import Bootstrap
from kerasmed.pacs.columns import add_segmentation
from kerasmed.progress import say
from kerasmed.reports.results import Results, Section
from kerasmed.serving.card import Card
from kerasmed.serving.outputs import Outputs
from kerasmed.serving.predictor import Model, Predictor
from kerasmed.serving.settings import PredictSettings
from kerasmed.tasks.anomaly import tally
from kerasmed.tasks.anomaly.cleanup import Cleanup, thresholding, without_small_parts
from kerasmed.tasks.anomaly.preparation import AnomalyPreparation
from kerasmed.tasks.anomaly.space import OwnGrid, Space, voxel_ml


class AnomalyPredictor(Predictor):
    modality = "MR"
    writes_dicom = True

    def __init__(self, card: Card, settings: PredictSettings) -> None:
        super().__init__(card, settings)
        self.space = Space(card.contract["spacing"], card.contract["square"])
        self.preparation = AnomalyPreparation(self.space, card.details["files"], labelled=False)

    def find(self, path: Path) -> list[Case]:
        contrasts = self.card.contract["contrasts"]
        if len(contrasts) < 2:  # each file is a case, and the model itself refuses another contrast
            sources = find_sources(path, modality=self.modality)
            return [Case.of(source) for source in without_companions(sources, path, contrasts)]
        cohort = find_scans(path, contrasts, one_each=True, labelled=False)
        raise_problems(cohort.problems)
        for note in cohort.notes:
            say(note)
        return [replace(case, mask=None) for case in cohort.cases]

    def prepare(self, case: Case) -> Mapping[str, Any]:
        scan, expected = self.preparation(case), self.card.contract["input"][3]
        if "image" in scan and (count := scan["image"].shape[3]) != expected:
            raise InputError(f"{case.source.path}: has {count} contrasts or frames, but the model takes {expected}.")
        return scan

    def inputs(self, prepared: Mapping[str, Any]) -> Mapping[str, np.ndarray]:
        return {"scan": prepared["image"][None]}

    def answer(self, case: Case, prepared: Mapping[str, Any], model: Model, outputs: Outputs) -> Mapping[str, Any]:
        names = {"mask": f"{case.id}.nii.gz", "heat_map": f"{case.id}_heat.nii.gz"}
        for name in names.values():
            outputs.require_free(name)
        said, own = model(self.inputs(prepared)), OwnGrid(prepared, self.space)
        heat, mask = own(said["anomaly"][0]), self._own_mask(said["mask"][0], prepared, own)
        for name, values in zip(names.values(), (mask, heat), strict=True):
            with outputs.file(name) as draft:
                write_mask(draft, values, case.source)
        row = names | {
            "lesion_ml": round(mask.sum() * own.voxel_ml, 4),
            "score": round(tally.peak(heat, own), 4),
            "note": "not registered: placed by its outline" * (prepared["found_by"] == "outline"),
        }
        if self.settings.dicom:
            row |= add_segmentation(case, outputs, mask, ["lesion"], self.card, are_lesions=True)
        return row

    def measure(self, case: Case, prepared: Mapping[str, Any], row: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The counts of the model's files, and of plain thresholding."""
        own, files = OwnGrid(prepared, self.space), (self.settings.out / row[key] for key in ("heat_map", "mask"))
        heat, mask = (read_image([Source.of_file(file)]).data[..., 0] for file in files)
        _, plain = thresholding(prepared["image"], Cleanup(**self.card.details["cleanup"]))
        plain_mask = self._own_mask(plain > self.card.details["thresholding"], prepared, own)
        truth = prepared["truth"]
        return [tally.count(heat, mask > 0, truth, own), tally.count(own(plain), plain_mask, truth, own)]

    def score(self, cases: Sequence[Case], answers: pd.DataFrame) -> Results:
        model, plain = zip(*answers["measured"], strict=True)
        bootstrap = Bootstrap([case.patient for case in cases])
        metrics = tally.metrics(model, bootstrap)
        baselines = {"threshold": tally.metrics(plain, bootstrap), "chance": tally.chance(metrics)}
        healthy = sum(case.mask is None for case in cases)
        warnings = [f"{healthy} scans have no lesion mask, and are taken to be healthy."] if healthy else []
        return Results(metrics, baselines, answers, [Section("Rules", tally.RULES)], warnings)

    def _own_mask(self, flagged: np.ndarray, scan: Mapping[str, Any], own: OwnGrid) -> np.ndarray:
        return own(without_small_parts(flagged, self.card.details["smallest"] / voxel_ml(scan, self.space))) > 0.5
