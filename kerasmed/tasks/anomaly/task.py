"""Lesion detection on the common road."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kerasmed.data.cases import Case, Cohort
from kerasmed.data.contrasts import find_scans, with_table, without_unsegmented_series
from kerasmed.data.masks import check_mask
from kerasmed.data.names import caseless, distinct_ids
from kerasmed.data.patients import also_among
from kerasmed.errors import InputError
from kerasmed.reports.results import Results
from kerasmed.tasks.anomaly.preparation import AnomalyPreparation
from kerasmed.tasks.anomaly.recipe import RECIPES
from kerasmed.tasks.anomaly.settings import AnomalySettings
from kerasmed.tasks.anomaly.space import Space
from kerasmed.training import splits
from kerasmed.training.cache import Prepared
from kerasmed.training.run_folder import Outcome
from kerasmed.training.task import Experiment, Task, Trainer

FEWEST_TO_SPARE = 5  # with fewer patients, none is kept from training to set the threshold


class AnomalyTask(Task[AnomalySettings, Cohort]):
    name = "anomaly"
    title = "Lesion detection"
    headline = "auprc"
    simulated_patients = 50  # so that ten set the threshold, and ten are tested

    def simulate(self, folder: Path, patients: int) -> None:
        from kerasmed.simulation.ageing import write_cohort

        write_cohort(folder, patients)

    def read(self, data: Path, labels: Path | None) -> Cohort:
        settings = self.settings
        find = partial(find_scans, contrasts=settings.contrasts, one_each=settings.one_image_per_patient)
        cohort = find(data, masks=settings.masks, tissues=settings.tissues)
        if labels:
            cohort = with_table(cohort, labels, settings.columns, settings.encoding)
        cohort = without_unsegmented_series(cohort)
        cohort.stop_on_doubt()
        self._check_unmasked(cohort)
        if settings.test:
            self._add_tests(cohort, without_unsegmented_series(find(settings.test, masks=settings.test_masks)))
        return cohort

    def check(self, cohort: Cohort, case: Case) -> None:
        super().check(cohort, case)
        for tissue_map in case.sources[self.preparation(cohort).files :]:
            check_mask(tissue_map, case.source)
        if case.mask:
            check_mask(case.mask, case.source)

    def preparation(self, cohort: Cohort) -> AnomalyPreparation:
        recipe = self.settings.resolved
        return AnomalyPreparation(Space(recipe.spacing, recipe.square), files=len(self.settings.contrasts) or 1)

    def stratum(self, case: Case) -> Hashable:
        return case.mask is None, case.traits.get("site")

    def validation_share(self, cases: Sequence[Case]) -> float:
        if len({case.patient for case in cases}) < FEWEST_TO_SPARE:
            return 0.0
        train, validation, _ = self.settings.split
        return validation / (train + validation)

    def split(self, cohort: Cohort, cases: Sequence[Case]) -> list[splits.Split]:
        """The scans of --test are never learnt from: their patients are dealt among the folds."""
        settings = self.settings
        learnable = _learnable(cases)
        if (patients := len({case.patient for case in learnable})) < 2:
            raise InputError(f"Training and testing need a patient each, but --data has only {patients}.")

        if settings.folds or settings.leave_site_out:
            folds = super().split(cohort, learnable)
        else:
            train, validation, test = settings.split
            ratio = settings.split if self.validation_share(learnable) else (train + validation, 0, test)
            strata = [self.stratum(case) for case in learnable]
            folds = [splits.by_ratio(learnable, strata, ratio, seed=settings.seed)]

        test_patients = sorted({case.patient for case in cases[len(learnable) :]})
        for index in range(len(learnable), len(cases)):
            turn = test_patients.index(cases[index].patient)
            folds[turn % len(folds)].test.append(index)
        return folds

    def final_split(self, cases: Sequence[Case]) -> splits.Split:
        return super().final_split(_learnable(cases))

    def contract(self, cohort: Cohort, cases: Sequence[Prepared]) -> dict[str, Any]:
        examples = {case["image"].shape[3]: case.case.source.path for case in cases}
        if len(examples) > 1:
            counts = ", ".join(f"{path} has {count}" for count, path in examples.items())
            raise InputError(f"Every scan must have the same number of contrasts or frames, but {counts}.")
        space = self.preparation(cohort).space
        return {
            "contrasts": [caseless(word) for word in self.settings.contrasts],
            "input": list(cases[0]["image"].shape),
            "spacing": space.spacing,
            "square": space.square,
        }

    def trainer(self, cohort: Cohort, cases: Sequence[Prepared]) -> Trainer:
        from kerasmed.tasks.anomaly.trainer import AnomalyTrainer

        channels = cases[0]["image"].shape[3]
        has_lesions = any(case["truth"].any() for case in cases)
        return AnomalyTrainer(self.settings, self.preparation(cohort), channels, simulates_lesions=not has_lesions)

    def evaluate(self, cohort: Cohort, cases: Sequence[Prepared], outcomes: Sequence[Outcome]) -> Results:
        from kerasmed.tasks.anomaly.evaluation import evaluate

        return evaluate(outcomes, self.settings)

    def experiments(self, cohort: Cohort) -> Sequence[Experiment]:
        form = self.settings.form
        recipe = self.settings.resolved
        other_form = "discrete" if form == "continuous" else "continuous"
        other_noise = 0.0 if recipe.noise else RECIPES["default"].noise
        other_median = 1 if recipe.median > 1 else RECIPES["default"].median
        groups: dict[str, dict[str, dict[str, Any]]] = {
            "Tissue map": {form: {}, other_form: {"form": other_form}},
            "Coarse noise in training": {f"{recipe.noise:g}": {}, f"{other_noise:g}": {"noise": other_noise}},
            "Median filter": {str(recipe.median): {}, str(other_median): {"median": other_median}},
        }
        return [
            Experiment(group, label, {"baselines": False} | changes, ("dice", "dice_upper_bound"))
            for group, rows in groups.items()
            for label, changes in rows.items()
        ]

    def _check_unmasked(self, cohort: Cohort) -> None:
        """Among patients, a scan with no mask may hold an undrawn lesion, which would be learnt as normal."""
        unmasked = [str(case.source.path) for case in cohort.cases if case.mask is None]
        if 0 < len(unmasked) < len(cohort.cases) / 2 and not self.settings.unmasked_are_healthy:
            cohort.problems.append(
                f"Most scans have a lesion mask, but these have none: {', '.join(unmasked)}. Add their masks or, if "
                "they are healthy, pass --unmasked-are-healthy."
            )
        elif 0 < len(unmasked) < len(cohort.cases):
            cohort.notes.append(f"{len(unmasked)} scans have no lesion mask, and are taken to be healthy.")

    def _add_tests(self, cohort: Cohort, tests: Cohort) -> None:
        tests.stop_on_doubt()
        cohort.problems += tests.problems
        cohort.notes += tests.notes
        cohort.left_out += tests.left_out
        seen = also_among(tests.cases, cohort.cases, by_names=not self.settings.one_image_per_patient)
        ids = distinct_ids([case.id for case in (*cohort.cases, *tests.cases)])[len(cohort.cases) :]
        for case, id in zip(tests.cases, ids, strict=True):
            if not case.mask:
                cohort.problems.append(f"{case.source.path}: has no mask. Give a healthy test scan an empty one.")
            elif case.id in seen:
                cohort.problems.append(
                    f'{case.source.path}: --data has a patient "{case.patient}" too. If they differ, rename one.'
                )
            else:
                cohort.cases.append(replace(case, id=id, traits={**case.traits, "split": "test"}))


def _learnable(cases: Sequence[Case]) -> list[Case]:
    """Those of --data. They come first, so they keep their positions."""
    return [case for case in cases if case.traits.get("split") != "test"]
