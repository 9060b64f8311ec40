"""Segmentation on the common road."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kerasmed.data.cases import Case, Cohort
from kerasmed.data.decathlon import Description
from kerasmed.data.images import grid_of
from kerasmed.data.masks import check_mask
from kerasmed.data.pairs import description_of, read_pairs
from kerasmed.data.segment_names import Numbering, number_by_name, spelling
from kerasmed.data.segmentations import segments_in
from kerasmed.errors import InputError
from kerasmed.progress import say
from kerasmed.reports.results import Results
from kerasmed.tasks.segmentation.agreement import disagreements, remarks
from kerasmed.tasks.segmentation.classes import Classes
from kerasmed.tasks.segmentation.kind import require_one_kind
from kerasmed.tasks.segmentation.plan import PAPER_SIZE, channels_of, make_plan
from kerasmed.tasks.segmentation.planes import fullest_plane
from kerasmed.tasks.segmentation.preparation import SegmentationPreparation
from kerasmed.tasks.segmentation.sequences import unnamed_sequence
from kerasmed.tasks.segmentation.settings import SegmentationSettings
from kerasmed.training import splits
from kerasmed.training.cache import Preparation, Prepared
from kerasmed.training.run_folder import Outcome
from kerasmed.training.task import Experiment, Task, Trainer


class SegmentationTask(Task[SegmentationSettings]):
    name = "segmentation"
    title = "Segmentation"
    headline = "dice"
    simulated_patients = 30

    def __init__(self, settings: SegmentationSettings) -> None:
        super().__init__(settings)
        self.description = Description()
        self.numbering: Numbering = {}
        self.patients_are_guessed = False
        self.validation_share = settings.split[1] / sum(settings.split[:2])

    def simulate(self, folder: Path, patients: int) -> None:
        from kerasmed.simulation.hearts import simulate_hearts

        simulate_hearts(folder, patients)

    def read(self, data: Path, labels: Path | None) -> Cohort:
        settings = self.settings
        cohort = read_pairs(
            data,
            labels,
            masks=settings.masks,
            columns=settings.columns,
            encoding=settings.encoding,
            one_each=settings.one_image_per_patient,
        )
        self.description = description_of(data)
        if any(segments := [segments_in(case.mask) for case in cohort.cases]):
            self.numbering = self.description.numbering or number_by_name(segments)
        self.patients_are_guessed = cohort.patients_are_guessed
        return cohort

    def check(self, case: Case) -> None:
        for source in case.sources[1:]:
            grid_of(source)
        if case.mask:
            check_mask(case.mask, case.source)

    def preparation(self) -> Preparation:
        return SegmentationPreparation(self.numbering)

    def check_prepared(self, cases: Sequence[Prepared]) -> list[str]:
        problems = disagreements(cases, self.description)
        if self.patients_are_guessed:
            problems += unnamed_sequence(cases)
        try:
            channels_of(cases)
            require_one_kind(cases)
            Classes.of(cases, {})
        except InputError as error:
            problems.append(str(error))
        for remark in remarks(cases, self.description):
            say(remark)
        return problems

    def thumbnail(self, case: Prepared) -> np.ndarray:
        from kerasmed.reports.overlays import thumbnail

        image, (mask,), _ = fullest_plane(case, [case["mask"]])
        return thumbnail(image, mask)

    def stratum(self, case: Case) -> Hashable:
        return case.traits.get("site")

    def split(self, cases: Sequence[Case]) -> list[splits.Split]:
        if self.settings.folds or self.settings.leave_site_out:
            return super().split(cases)
        if (patients := len({case.patient for case in cases})) < 3:
            raise InputError(f"Training, validation and testing need a patient each, but there are only {patients}.")
        return [splits.by_ratio(cases, list(map(self.stratum, cases)), self.settings.split, seed=self.settings.seed)]

    def contract(self, cases: Sequence[Prepared]) -> dict[str, Any]:
        plain = [case.case for case in cases]
        first, *others = self.split(plain)
        exported = self.final_split(plain) if others else first
        self.classes = Classes.of(cases, self.description.names, self.description.regions)
        plan = make_plan([cases[index] for index in exported.train], self.classes, self.settings)
        contract: dict[str, Any] = {
            "labels": list(self.classes.values),
            "images": "pictures" if plan.pictures else "CT" if any(plan.limits) else "volumes",
            "input": list(plan.input_shape),
            "spacing": plan.spacing,
            "axis": plan.axis,
            "thickness": plan.thickness if plan.neighbours else None,
        }
        if self.numbering:  # other files may give the same values to other structures
            contract["classes"] = [spelling(name) for name in self.classes.names]
        return contract

    def trainer(self, cases: Sequence[Prepared]) -> Trainer:
        from kerasmed.tasks.segmentation.trainer import SegmentationTrainer

        return SegmentationTrainer(self.settings, self.classes)

    def evaluate(self, outcomes: Sequence[Outcome]) -> Results:
        from kerasmed.tasks.segmentation.evaluation import evaluate

        return evaluate(outcomes, self.classes, self.settings.tolerance)

    def experiments(self) -> Sequence[Experiment]:
        is_paper = self.settings.recipe == "paper"
        sizes = (PAPER_SIZE, 384) if is_paper else (None, 64, 128)
        coarsest = {"every scale": {"supervised": 4}} if is_paper else {}  # a planned network seldom has a fourth
        groups: dict[str, dict[str, dict[str, Any]]] = {
            "Network": {"FCT": {}, "U-Net": {"network": "unet"}},
            "Skip connections": {"with": {}, "without": {"skips": False}},
            "Wide-Focus branches": {"3": {}} | {str(count): {"branches": count} for count in (1, 2, 4)},
            "Deep supervision": {"up to 3 scales": {}, "none": {"supervised": 1}} | coarsest,
            "Pyramid input": {"with": {}, "without": {"pyramid": False}},
            "Input size": {str(size or "planned"): {"size": size} if size != sizes[0] else {} for size in sizes},
        }
        return [
            Experiment(group, label, {"unet": False} | changes)
            for group, rows in groups.items()
            for label, changes in rows.items()
        ]
