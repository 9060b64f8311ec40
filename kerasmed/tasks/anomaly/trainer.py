"""Fitting the cycle and its baselines to a fold, and a threshold to each."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property, partial

import numpy as np

from kerasmed.progress import say, track
from kerasmed.serving.export import Export
from kerasmed.serving.predictor import Model
from kerasmed.tasks.anomaly import inference
from kerasmed.tasks.anomaly.autoencoders import Autoencoder, Gmvae, Vae
from kerasmed.tasks.anomaly.cleanup import Cleanup
from kerasmed.tasks.anomaly.cycle import Cycle
from kerasmed.tasks.anomaly.fanogan import Fanogan
from kerasmed.tasks.anomaly.findings import model_inputs
from kerasmed.tasks.anomaly.inference import Detector, Reconstruct
from kerasmed.tasks.anomaly.outcomes import INSERTED, OWN, record
from kerasmed.tasks.anomaly.pipeline import AnomalyPipeline, Augmentation
from kerasmed.tasks.anomaly.preparation import AnomalyPreparation, Insertion
from kerasmed.tasks.anomaly.settings import AnomalySettings
from kerasmed.tasks.anomaly.threshold import FEWEST_TO_PROMISE, Threshold, limit_of, promise_in_words
from kerasmed.tasks.anomaly.thresholding import Thresholding
from kerasmed.training.cache import Prepared, prepare_cases
from kerasmed.training.fold import Fold
from kerasmed.training.run_folder import Outcome
from kerasmed.training.store import Arrays
from kerasmed.training.task import Trainer

FORMS = ("continuous", "discrete")
BASELINES: tuple[type[Autoencoder | Fanogan], ...] = (Autoencoder, Vae, Gmvae, Fanogan)
MOST_FOR_THRESHOLD = 99  # people


class AnomalyTrainer(Trainer):
    def __init__(
        self, settings: AnomalySettings, preparation: AnomalyPreparation, channels: int, simulates_lesions: bool
    ) -> None:
        self.settings = settings
        self.recipe = settings.resolved
        self.preparation = preparation
        self.space = preparation.space
        self.simulates_lesions = simulates_lesions
        _, rows, columns = self.space.grid.shape
        self.slice_shape = (rows, columns, channels)
        self.augment = Augmentation.of(self.recipe)
        self.cycle = Cycle(self.slice_shape, settings, self.augment)
        self._detectors: dict[tuple[str, Cleanup], Detector] = {}

    def fit(self, fold: Fold) -> None:
        pipeline = AnomalyPipeline(fold.train, self.recipe, self.augment)
        self.levels = np.median([case["levels"] for case in fold.train], axis=0)
        self.statistics = np.concatenate([self.space.statistics(case["image"][None], np) for case in fold.train])
        self.cleanup = Cleanup.of(self.recipe, self.levels)
        say(
            f"{fold.title}: {len(pipeline.slices)} slices of {len(fold.train)} scans, "
            f"{pipeline.steps} batches an epoch; lesions sought: {', '.join(self.cleanup.kinds)}"
        )

        networks = self._fit_networks(fold, pipeline)
        self.methods: dict[str, Detector | Thresholding] = {
            **{name: self._detector(name, reconstruct) for name, reconstruct in networks.items()},
            Thresholding.name: Thresholding(self.cleanup),
        }

        self.is_threshold_held_out = bool(fold.validation)
        cases = _for_threshold(fold)
        self.thresholds = {}
        for name, method in self.methods.items():
            self.thresholds[name] = self._fit_threshold(name, method, cases)
            method.set_threshold(self.thresholds[name].value)

    def predict(self, case: Prepared) -> Arrays:
        scans = {OWN: case}
        if self.simulates_lesions:
            copies, _ = prepare_cases([case.case], Insertion(self.preparation, case.folder))
            if copies and not copies[0].problem:
                scans[INSERTED] = copies[0]

        outcome = {
            "methods": list(self.methods),
            "thresholds": [each.value for each in self.thresholds.values()],
            "is_promised": self.thresholds[self.settings.form].is_promised,
            "kinds": self.cleanup.kinds,
            "held_out_threshold": self.is_threshold_held_out,
        }
        for variant, scan in scans.items():
            outcome |= record(scan, variant, self.methods, self.space, self.recipe.smallest)
        return outcome

    def export(self, outcomes: Sequence[Outcome]) -> Export:
        form = self.settings.form
        details = {
            "files": self.preparation.files,
            "threshold": self.thresholds[form].value,
            "is_promised": self.thresholds[form].is_promised,
            "cleanup": asdict(self.cleanup),
            "smallest": self.recipe.smallest,
            "thresholding": self.thresholds[Thresholding.name].value,
        }
        example = {"scan": inference.example(self.space, self.levels, self.statistics)}
        promise = promise_in_words(self.settings.false_positive_rate, self.thresholds[form].is_promised)
        about = inference.about(self.space, form, promise, simulated_lesions=self.simulates_lesions)
        return Export(self._detectors[form, self.cleanup].model, example, about, details)

    def count_epochs(self, *, is_final: bool) -> int:
        cycle = self.recipe.epochs + self.recipe.generator_epochs
        if is_final or not self.settings.baselines:
            return cycle
        return cycle + self.recipe.generator_epochs + cycle * len(BASELINES)  # each has as many as the cycle

    @cached_property
    def _baselines(self) -> list[Autoencoder | Fanogan]:
        return [each(self.slice_shape, self.recipe, self.augment, self.settings.seed) for each in BASELINES]

    def _fit_networks(self, fold: Fold, pipeline: AnomalyPipeline) -> dict[str, Reconstruct]:
        """The model's come first."""
        with_baselines = self.settings.baselines and fold.number > 0  # the final model is compared with nothing
        forms: list[str] = [self.settings.form]
        if with_baselines:
            forms += [form for form in FORMS if form != self.settings.form]
        self.cycle.fit(fold, pipeline, forms)
        networks: dict[str, Reconstruct] = {form: partial(self.cycle.reconstruct, form=form) for form in forms}

        if with_baselines:
            for baseline in self._baselines:
                baseline.fit(fold, pipeline)
                networks[baseline.name] = baseline.reconstruct
        return networks

    def _detector(self, name: str, reconstruct: Reconstruct) -> Detector:
        """Every fold trains the same networks, so an earlier fold's model serves if it seeks the same lesions."""
        if (name, self.cleanup) not in self._detectors:
            self._detectors[name, self.cleanup] = Detector(reconstruct, self.space, self.cleanup)
        detector = self._detectors[name, self.cleanup]
        detector.set_usual(self.statistics)
        return detector

    def _fit_threshold(self, name: str, method: Model, cases: Sequence[Prepared]) -> Threshold:
        limits: dict[str, float] = {}
        for case in track(cases, f"Threshold of {name}, scans", len(cases)):
            heat = method(model_inputs(case))["anomaly"][0] * case["healthy"]
            most_flagged = self.settings.false_positive_rate * case["healthy"].sum()
            limit = limit_of(heat, self.recipe.smallest / self.space.voxel_ml(case), most_flagged)
            limits[case.case.patient] = max(limit, limits.get(case.case.patient, 0))
        are_healthy = not any(case["truth"].any() for case in cases)
        return Threshold.of(list(limits.values()), are_unseen_and_healthy=self.is_threshold_held_out and are_healthy)


def _for_threshold(fold: Fold) -> list[Prepared]:
    """Scans that no network has learnt from, if any can be spared, and healthy ones alone if they are enough."""
    cases = fold.validation or fold.train
    healthy = [case for case in cases if not case["truth"].any()]
    if len({case.case.patient for case in healthy}) >= FEWEST_TO_PROMISE:
        cases = healthy
    people = sorted({case.case.patient for case in cases})
    chosen = set(np.random.default_rng(fold.seed).permutation(people)[:MOST_FOR_THRESHOLD])
    return [case for case in cases if case.case.patient in chosen]
