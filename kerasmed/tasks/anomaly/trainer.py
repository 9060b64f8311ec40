"""Fitting the cycle and its baselines to a fold, and a threshold to each."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache, cached_property

import numpy as np
import tensorflow as tf

from kerasmed.progress import say, track
from kerasmed.serving.export import Export
from kerasmed.tasks.anomaly import graph, tally
from kerasmed.tasks.anomaly.autoencoders import Autoencoder, Gmvae, Vae
from kerasmed.tasks.anomaly.cleanup import Cleanup, fit_threshold, kinds_of, thresholding, without_small_parts
from kerasmed.tasks.anomaly.cycle import Cycle
from kerasmed.tasks.anomaly.fanogan import Fanogan
from kerasmed.tasks.anomaly.pipeline import AnomalyPipeline, Augmentation
from kerasmed.tasks.anomaly.preparation import AnomalyPreparation, Insertion
from kerasmed.tasks.anomaly.recipe import make_recipe
from kerasmed.tasks.anomaly.settings import AnomalySettings
from kerasmed.tasks.anomaly.space import CEILING, OwnGrid, voxel_ml
from kerasmed.training.cache import Prepared, prepare_cases
from kerasmed.training.fold import Fold
from kerasmed.training.run_folder import Outcome
from kerasmed.training.store import Arrays
from kerasmed.training.task import Trainer

FORMS = ("continuous", "discrete")
MOST_FOR_THRESHOLD = 32  # scans: their maps are in memory together
PIXELS_A_CALL = 2**17

OnSlices = Callable[[tf.Tensor], tf.Tensor]


class AnomalyTrainer(Trainer):
    def __init__(
        self, settings: AnomalySettings, preparation: AnomalyPreparation, channels: int, inserts: bool
    ) -> None:
        self.settings, self.preparation, self.inserts = settings, preparation, inserts
        self.space, self.recipe = preparation.space, make_recipe(settings)
        self.shape = (self.space.grid.shape[1], self.space.grid.shape[2], channels)
        self.augment = Augmentation.of(self.space, self.recipe)
        self.cycle = Cycle(self.shape, settings, self.recipe, self.augment)
        self._traced: dict[str, OnSlices] = {}

    def fit(self, fold: Fold) -> None:
        settings = self.settings
        pipeline = AnomalyPipeline(fold.train, self.recipe, self.augment, settings.steps)
        compares = settings.baselines and fold.number  # the final model is compared with nothing
        self.levels = np.median([case["levels"] for case in fold.train], axis=0)
        self.cleanup = Cleanup(self._kinds(), settings.median, round(settings.erosion / self.space.spacing))
        say(
            f"{fold.title}: {len(pipeline.places)} slices of {len(fold.train)} scans, "
            f"{pipeline.steps} batches an epoch; lesions sought: {', '.join(self.cleanup.kinds)}"
        )
        forms = [settings.form, *(form for form in FORMS if compares and form != settings.form)]
        self.cycle.fit(fold, pipeline, forms)
        self.methods = [*forms, *(self._baselines if compares else ()), *(["threshold"] if fold.number else [])]
        for baseline in self._baselines.values() if compares else ():
            baseline.fit(fold, pipeline)
        self.thresholds: dict[str, float] = {}
        self._fold = fold

    def predict(self, case: Prepared) -> Arrays:
        scans = {"own": case}
        if self.inserts:
            copies, _ = prepare_cases([case.case], Insertion(self.preparation, case.folder))
            if copies and not copies[0].problem:
                scans["inserted"] = copies[0]
        found = {f"{view}_{key}": value for view, scan in scans.items() for key, value in self._look(scan).items()}
        return found | {
            "methods": self.methods,
            "thresholds": [self._threshold(method) for method in self.methods],
            "kinds": self.cleanup.kinds,
            "held_out_threshold": bool(self._fold.validation),
        }

    def export(self, outcomes: Sequence[Outcome]) -> Export:
        settings, space = self.settings, self.space
        traits = np.concatenate([space.traits(case["image"][None], np) for case in self._fold.train])
        threshold = self._threshold(settings.form)
        details = {"files": self.preparation.files, "threshold": threshold, "cleanup": asdict(self.cleanup)}
        return Export(
            graph.inference_model(self.cycle, settings.form, space, self.cleanup, threshold, traits),
            {"scan": graph.example(space, self.levels, traits)},
            graph.about(space, settings.form, settings.false_positive_rate, inserted=self.inserts),
            details | {"smallest": settings.smallest, "thresholding": self._threshold("threshold")},
        )

    @cached_property
    def _baselines(self) -> dict[str, Autoencoder | Fanogan]:
        kinds: list[type[Autoencoder | Fanogan]] = [Autoencoder, Vae, Gmvae, Fanogan]
        return {kind.name: kind(self.shape, self.recipe, self.augment, self.settings.seed) for kind in kinds}

    def _kinds(self) -> list[str]:
        if self.settings.lesions != "auto":
            return [self.settings.lesions] * self.shape[2]
        return ["both"] * self.shape[2] if self.recipe.is_paper else kinds_of(self.levels)

    def _threshold(self, method: str) -> float:
        """Set on healthy tissue that no network has learnt from, unless there are too few patients to spare any."""
        if method not in self.thresholds:
            cases = self._fold.validation or self._fold.train
            cases = cases[:: -(-len(cases) // MOST_FOR_THRESHOLD)]
            heats = [
                self._heat(method, case["image"], self._segmenter(case["image"]))[1] * case["healthy"]
                for case in track(cases, f"Threshold of {method}, scans", len(cases))
            ]
            most = self.settings.false_positive_rate * sum(case["healthy"].sum() for case in cases)
            self.thresholds[method] = fit_threshold(heats, [self._least(case) for case in cases], most)
        return self.thresholds[method]

    def _look(self, scan: Prepared) -> dict[str, np.ndarray]:
        image, own, segmented = scan["image"], OwnGrid(scan, self.space), self._segmenter(scan["image"])
        counts, shown = [], int(scan["lesion"].sum(axis=(1, 2)).argmax())
        for method in self.methods:
            redrawn, heat = self._heat(method, image, segmented)
            mask = without_small_parts(heat > self._threshold(method), self._least(scan))
            views = np.array([image[shown, ..., 0], redrawn[shown, ..., 0], heat[shown], mask[shown]], np.float16)
            counts.append(tally.count(own(heat), own(mask) > 0.5, scan["truth"], own) | {"views": views})
        found = {key: np.array([each[key] for each in counts]) for key in counts[0]}
        return found | {"outline": scan["lesion"][shown], "segmented": tally.segmented(segmented(), scan)}

    def _heat(self, method: str, image: np.ndarray, segmented: Callable[[], np.ndarray]) -> tuple[np.ndarray, ...]:
        """The reconstruction and the heat map."""
        if method == "threshold":
            return thresholding(image, self.cleanup)
        if method in FORMS:
            redrawn = self._by_slices(method, lambda tissues: self.cycle.redraw(tissues, method), segmented())
        else:
            redrawn = self._by_slices(method, self._baselines[method].redraw, (image / CEILING).clip(max=1))
        redrawn = CEILING * redrawn * image.any(axis=3, keepdims=True)
        return redrawn, self.cleanup(image[None], redrawn[None], np)[0]

    def _segmenter(self, image: np.ndarray) -> Callable[[], np.ndarray]:
        return cache(lambda: self._by_slices("segmentor", self.cycle.segment, (image / CEILING).clip(max=1)))

    def _by_slices(self, name: str, network: OnSlices, volume: np.ndarray) -> np.ndarray:
        if name not in self._traced:
            spec = tf.TensorSpec((None, *volume.shape[1:]))
            self._traced[name] = tf.function(lambda x: network(x), input_signature=[spec], autograph=False)
        size = max(1, PIXELS_A_CALL // volume[0, ..., 0].size)
        return np.concatenate([self._traced[name](volume[at : at + size]) for at in range(0, len(volume), size)])

    def _least(self, scan: Arrays) -> float:
        return self.settings.smallest / voxel_ml(scan, self.space)
