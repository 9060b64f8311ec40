"""Predicting age or sex from raw T1 scans with an exported model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kerasmed.data.cases import Case
from kerasmed.errors import InputError, raise_problems
from kerasmed.progress import say
from kerasmed.reports.results import Results
from kerasmed.serving.outputs import Outputs
from kerasmed.serving.predictor import Model, Predictor, call_on_one
from kerasmed.tasks.brain_age.calibration import Calibration
from kerasmed.tasks.brain_age.maps import PROCESSED
from kerasmed.tasks.brain_age.preparation import T1Preparation, check_t1, is_same_kind, model_inputs
from kerasmed.tasks.brain_age.scoring import score, sex_answer
from kerasmed.tasks.brain_age.settings import BrainAgePredictSettings
from kerasmed.tasks.brain_age.targets import OLDEST, read_labelled, targets_of


class BrainAgePredictor(Predictor):
    modality = "MR"
    settings: BrainAgePredictSettings

    def find(self, path: Path) -> list[Case]:
        if self.settings.ages:
            cohort = read_labelled(path, self.settings.ages, "age", self.settings.columns, self.settings.encoding)
            raise_problems(cohort.problems)
            for note in cohort.notes:
                say(note)
            return cohort.cases

        cases = super().find(path)
        age = self.settings.age
        if age is not None and (len(cases) > 1 or not 0 < age <= OLDEST):
            raise InputError(f"--age takes one scan's age, up to {OLDEST} years. For several, pass a table as --ages.")
        return [replace(case, label=age) for case in cases]

    def prepare(self, case: Case) -> Mapping[str, Any]:
        check_t1(case.source)
        preparation = T1Preparation(self.card.contract["spacing"], processed=PROCESSED in self.card.contract["maps"])
        prepared = preparation(case)
        usual = self.card.details.get("tissue_mix")
        if usual and not prepared["problem"] and not is_same_kind(prepared["tissue_mix"], usual):
            raise InputError(f"{case.source.path}: shows other tissues than the model's training maps.")
        return prepared

    def inputs(self, prepared: Mapping[str, Any]) -> Mapping[str, np.ndarray]:
        return model_inputs(prepared, self.card.contract["maps"])

    def answer(self, case: Case, prepared: Mapping[str, Any], model: Model, outputs: Outputs) -> Mapping[str, Any]:
        found = call_on_one(model, self.inputs(prepared))
        quality = {"registration_quality": round(prepared["quality"], 3)}
        if self.card.contract["target"] == "sex":
            return sex_answer(found["male_score"]) | quality

        true_age = case.label if isinstance(case.label, int | float) else None
        row = Calibration.of_card(self.card.details).answer(found["age"], found["spread"], true_age)
        notes = []
        youngest, oldest = self.card.details["ages"]
        if not youngest <= row.get("true_age", row["age"]) <= oldest:
            notes.append(f"outside the training ages of {youngest} to {oldest}")
        if np.isnan(row["corrected_age"]):
            notes.append("the model has no bias correction")
        return row | quality | {"notes": "; ".join(notes)}

    def score(self, cases: Sequence[Case], answers: pd.DataFrame) -> Results:
        if self.card.contract["target"] == "sex":
            baselines = {"commonest": np.full(len(cases), targets_of(cases).mean().round())}
        else:
            baselines = {"mean_age": np.full(len(cases), self.card.details["mean_age"])}
        return score(cases, answers, baselines)
