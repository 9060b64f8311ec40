"""Depression screening from facial behaviour (Guo et al.) on the road."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kerasmed.data.cases import Case, Cohort
from kerasmed.data.cues import CHANNELS, Channels
from kerasmed.data.names import caseless
from kerasmed.data.openface import read_channels, require_channels
from kerasmed.data.screening import E_DAIC_TABLES, POSITIVE, SPLIT_TABLES, read_screening
from kerasmed.errors import InputError
from kerasmed.reports.results import Results
from kerasmed.tasks.depression.preparation import TrackPreparation
from kerasmed.tasks.depression.settings import DepressionSettings
from kerasmed.training import splits
from kerasmed.training.cache import Prepared
from kerasmed.training.run_folder import Outcome
from kerasmed.training.task import Experiment, Task, Trainer

_STUDY_CUES = ("landmarks", "pose", "gaze", "action_units")


@dataclass(kw_only=True)
class DepressionCohort(Cohort):
    channels: Channels  # the columns of each cue that its recordings have


class DepressionTask(Task[DepressionSettings, DepressionCohort]):
    name = "depression"
    title = "Depression screening from facial behaviour"
    headline = "f1"
    simulated_patients = 189

    def simulate(self, folder: Path, patients: int) -> None:
        from kerasmed.simulation.faces import write_cohort

        write_cohort(folder, patients)

    def read(self, data: Path, labels: Path | None) -> DepressionCohort:
        settings = self.settings
        cohort = read_screening(
            data,
            labels,
            cues=settings.cues,
            cut_off=settings.cut_off,
            columns=settings.columns,
            encoding=settings.encoding,
        )
        return DepressionCohort(**vars(cohort), channels=_usual_channels(cohort.cases, settings.cues))

    def classes(self, cohort: Cohort) -> list[str]:
        """Of two, the second is the one screened for."""
        names = sorted({str(case.label) for case in cohort.cases})
        stated = self.settings.positive
        if len(names) < 2:
            raise InputError(f"Training needs two or more classes; the labels give only {', '.join(names) or 'none'}.")
        if stated is not None and (len(names) > 2 or caseless(stated) not in names):
            raise InputError(f'--positive must name one of two classes, not "{stated}" of {", ".join(names)}.')
        if len(names) > 2:
            return names
        positive = caseless(stated) if stated else _usual_positive(names)
        return sorted(names, key=lambda name: name == positive)

    def check(self, cohort: DepressionCohort, case: Case) -> None:
        require_channels(case.source, cohort.channels)

    def preparation(self, cohort: DepressionCohort) -> TrackPreparation:
        recipe = self.settings.resolved
        return TrackPreparation(
            cohort.channels,
            frame_rate=recipe.frame_rate,
            least_confidence=recipe.least_confidence,
            fps=self.settings.fps,
            face=self.settings.face_id,
            drop_outliers=recipe.drop_outliers,
        )

    def thumbnail(self, case: Prepared) -> np.ndarray:
        """The start of the first cue's tracks, one band a channel."""
        values = case[self.settings.cues[0]][:384].T
        values = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True).clip(1e-9)
        bands = values[np.arange(96) * len(values) // 96]
        return (128 + 50 * bands).clip(0, 255).astype(np.uint8)

    def stratum(self, case: Case) -> Hashable:
        return case.label

    def validation_share(self, cases: Sequence[Case]) -> float:
        return 0.2

    def split(self, cohort: DepressionCohort, cases: Sequence[Case]) -> list[splits.Split]:
        classes = self.classes(cohort)
        if self.settings.official_split:
            if self.settings.labels or self.settings.leave_site_out:
                raise InputError("--official-split reads the tables in --data: drop --labels and --leave-site-out.")
            found = [_official_split(cases)]
        else:
            if not self.settings.leave_site_out:
                splits.require_patients_of_each_class(cases, classes, self.settings.folds, "class")
            found = super().split(cohort, cases)
        for number, split in enumerate(found, start=1):
            if absent := set(classes) - {cases[index].label for index in split.train}:
                raise InputError(f'Fold {number} would have no "{min(absent)}" person to train on.')
        return found

    def contract(self, cohort: DepressionCohort, cases: Sequence[Prepared]) -> dict[str, Any]:
        return {
            "classes": self.classes(cohort),
            "channels": cohort.channels,
            "frame_rate": self.settings.resolved.frame_rate,
        }

    def trainer(self, cohort: DepressionCohort, cases: Sequence[Prepared]) -> Trainer:
        from kerasmed.tasks.depression.trainer import DepressionTrainer

        return DepressionTrainer(self.settings, cohort.channels, self.classes(cohort))

    def evaluate(self, cohort: DepressionCohort, cases: Sequence[Prepared], outcomes: Sequence[Outcome]) -> Results:
        from kerasmed.tasks.depression.evaluation import evaluate

        return evaluate(outcomes, self.classes(cohort), self.settings)

    def experiments(self, cohort: DepressionCohort) -> Sequence[Experiment]:
        settings = self.settings
        windows = {"first": "the first window", "all": "all windows"}
        sampling = settings.resolved.sampling
        other_sampling = "all" if sampling == "first" else "first"
        single_cues = [(cue,) for cue in _STUDY_CUES]
        with_landmarks = [("landmarks", cue) for cue in _STUDY_CUES[1:]]

        rows: dict[str, dict[str, Any]] = {}
        rows[f"{settings.network.upper()} on {' + '.join(settings.cues)}, {windows[sampling]}"] = {}
        for cues in (*single_cues, *with_landmarks, _STUDY_CUES):
            if set(cues) != set(settings.cues):
                rows[" + ".join(cues)] = {"cues": cues}
        rows["a plain TCN"] = {"network": "tcn"}
        rows["a small CNN"] = {"network": "cnn"}
        rows["no attention"] = {"no_attention": True}
        rows["average pooling"] = {"pooling": "average"}
        rows[windows[other_sampling]] = {"sampling": other_sampling}

        shown = ("accuracy", "auc") if len(self.classes(cohort)) == 2 else ("accuracy",)
        network_alone = {"classifier": "network"}
        return [Experiment("Ablations", label, network_alone | changes, shown) for label, changes in rows.items()]


def _usual_positive(names: Sequence[str]) -> str:
    usual = [POSITIVE, "yes"]
    if "0" in names:  # of the codes 1 and 2, either may be the positive one
        usual.append("1")
    for name in usual:
        if name in names:
            return name
    raise InputError(f'Say which of "{names[0]}" and "{names[1]}" to screen for, with --positive.')


def _official_split(cases: Sequence[Case]) -> splits.Split:
    parts = []
    for name in SPLIT_TABLES:
        part = [index for index, case in enumerate(cases) if case.traits["split"] == name]
        if not part:
            tables = f"DAIC-WOZ's {SPLIT_TABLES[name]} or E-DAIC's {E_DAIC_TABLES[name]}"
            raise InputError(f"--official-split needs the labels of {tables} in --data.")
        parts.append(part)
    return splits.Split(*parts)


def _usual_channels(cases: Sequence[Case], cues: Sequence[str]) -> Channels:
    """The columns that most recordings have, so that an odd file fails by name rather than shrinking a cue."""
    counts: Counter[str] = Counter()
    for case in cases:
        with suppress(InputError):
            for names in read_channels(case.source).values():
                counts.update(names)

    channels = {}
    for cue in cues:
        most = max(counts[name] for name in CHANNELS[cue])
        channels[cue] = tuple(name for name in CHANNELS[cue] if counts[name] >= 0.9 * most)
    return channels
