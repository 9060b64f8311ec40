"""Training the network on windows, with its scaling, its threshold and the summary-statistics baseline."""

import math
from collections.abc import Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kerasmed.data.cues import LANDMARKS, Channels
from kerasmed.evaluation.thresholds import screening_threshold
from kerasmed.models.tdcn import build_tdcn
from kerasmed.pipelines.feed import Batch, shuffled_rows
from kerasmed.serving.export import Export
from kerasmed.simulation.faces import RATE, simulate_tracks
from kerasmed.tasks.depression import inference
from kerasmed.tasks.depression.preparation import has_rest, without_seating
from kerasmed.tasks.depression.settings import DepressionSettings
from kerasmed.training import fused, schedules
from kerasmed.training.cache import Prepared
from kerasmed.training.fold import Fold
from kerasmed.training.learner import Descent, Learner, Step, predicting
from kerasmed.training.run_folder import Outcome
from kerasmed.training.store import Arrays
from kerasmed.training.task import Trainer

WINDOWS_AN_EPOCH = 8  # for each recording, when all windows are sampled
LEAST_STEPS = 25


class DepressionTrainer(Trainer):
    def __init__(self, settings: DepressionSettings, channels: Channels, classes: Sequence[str]) -> None:
        self.settings, self.recipe, self.channels, self.classes = settings, settings.resolved, channels, list(classes)
        self.shapes = {cue: (self.recipe.window, len(names)) for cue, names in channels.items()}
        self.scalers = inference.build_scalers(self.shapes)
        self.learner = Learner(self._build, self._step, seed=settings.seed)
        self.model = inference.build_inference(self.learner.inference(), self.scalers, classes, self.recipe)
        specs = {cue: tf.TensorSpec((1, None, shape[1])) for cue, shape in self.shapes.items()}
        self._answer = predicting(self.model, specs)

    def fit(self, fold: Fold) -> None:
        recipe, self.train = self.recipe, fold.train
        self.labels, truth = self._labels(fold.train), self._labels(fold.validation)
        self._fit_scalers()
        windows = len(self.labels) * (WINDOWS_AN_EPOCH if recipe.sampling == "all" else 1)
        steps, rate = math.ceil(windows / recipe.batch), schedules.constant(recipe.rate)
        if recipe.optimizer == "adam":
            steps, rate = max(steps, LEAST_STEPS), schedules.warmed_up(schedules.cosine(recipe.rate, recipe.epochs), 1)

        def probabilities() -> np.ndarray:
            self.learner.inference()
            return np.array([self._ask(case)["probabilities"] for case in fold.validation])

        def validate() -> dict[str, float]:
            errors = -np.log(probabilities()[np.arange(len(truth)), truth] + 1e-9)
            return {"loss": np.average(errors, weights=1 / np.bincount(truth)[truth] if recipe.balance else None)}

        fold.fit(self.learner, self._batches, epochs=recipe.epochs, steps=steps, rate=rate, validate=validate)
        scores = probabilities()[:, 1]
        chosen = recipe.balance and len(self.classes) == 2
        inference.set_threshold(self.model, screening_threshold(scores, truth == 1) if chosen else 0.5)
        everyone = [*fold.train, *fold.validation]
        self.baseline = make_pipeline(
            StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced", max_iter=999)
        )
        self.baseline.fit([self._summary(case) for case in everyone], self._labels(everyone))

    def predict(self, case: Prepared) -> Arrays:
        kept = {name: values for name, values in self._ask(case).items() if name != "prediction"}
        return kept | {
            "summary_probabilities": self.baseline.predict_proba([self._summary(case)])[0],
            "commonest": np.bincount(self.labels).argmax(),
        }

    def export(self, outcomes: Sequence[Outcome]) -> Export:
        details = {"window": self.recipe.window, "least_confidence": self.settings.least_confidence}
        return Export(self.model, self._example(), inference.about(list(self.channels), self.recipe), details)

    def _build(self) -> keras.Model:
        settings, recipe = self.settings, self.recipe
        if settings.builder:
            return settings.builder(self.shapes, len(self.classes))
        return build_tdcn(
            self.shapes,
            classes=len(self.classes),
            preset=recipe.preset,
            block=settings.network,
            paths=recipe.paths,
            pooling=settings.pooling,
            attention=not settings.no_attention,
            return_attention=not settings.no_attention,
        )

    def _step(self, network: keras.Model) -> Step:
        is_sgd = self.recipe.optimizer == "sgd"
        optimizer = keras.optimizers.SGD(momentum=0.9) if is_sgd else fused.Adam()
        descent = Descent(optimizer, network.trainable_variables)
        errors = self.settings.loss or keras.losses.CategoricalCrossentropy(from_logits=True, reduction=None)

        def loss(batch: Batch) -> tf.Tensor:
            windows = {cue: scaler(batch[cue]) for cue, scaler in self.scalers.items()}
            return tf.reduce_mean(errors(batch["labels"], inference.as_dict(network(windows, training=True))["logits"]))

        return Step.down(loss, descent)

    def _fit_scalers(self) -> None:
        self.rests = {}
        for cue, scaler in self.scalers.items():
            means, spreads = (np.array([case[f"{cue}_{kind}"] for case in self.train]) for kind in ("mean", "spread"))
            self.rests[cue] = (means * has_rest(cue)).astype(np.float32)
            means = means - self.rests[cue]
            variance = np.square(spreads).mean(axis=0) + means.var(axis=0)
            scaler.set_weights([means.mean(axis=0), np.where(variance > 1e-12 * variance.max(), variance, 1)])

    def _batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        recipe, labels = self.recipe, self.labels
        chances = 1 / np.bincount(labels)[labels]
        for people in shuffled_rows(len(labels), recipe.batch, rng):
            if recipe.balance:
                people = rng.choice(len(labels), recipe.batch, p=chances / chances.sum())
            places = rng.random(len(people)) * (recipe.sampling == "all")
            batch = {"labels": np.eye(len(self.classes), dtype=np.float32)[labels[people]]}
            for cue in self.shapes:
                cuts = [self._window(person, cue, place) for person, place in zip(people, places, strict=True)]
                batch[cue] = without_seating(cue, np.stack(cuts), np) - self.rests[cue][people, None]
            yield batch

    def _window(self, person: int, cue: str, place: float) -> np.ndarray:
        """`place` runs from 0 to 1 through the recording. One that is too short is looped, as in the export."""
        values = self.train[person][cue]
        start = int(place * max(0, len(values) - self.recipe.window + 1))
        return values.take(np.arange(start, start + self.recipe.window), axis=0, mode="wrap")

    def _ask(self, case: Prepared) -> dict[str, np.ndarray]:
        answer = self._answer({cue: case[cue][None] for cue in self.shapes})
        return {name: values.numpy()[0] for name, values in answer.items()}

    def _labels(self, cases: Sequence[Prepared]) -> np.ndarray:
        return np.array([self.classes.index(str(case.case.label)) for case in cases])

    def _summary(self, case: Prepared) -> np.ndarray:
        return np.concatenate([case[f"{cue}_{kind}"] for cue in self.shapes for kind in ("mean", "spread")])

    def _example(self) -> dict[str, np.ndarray]:
        """A simulated face, and for the other cues noise of the training people's size."""
        rng, frames = np.random.default_rng(0), 60
        stride = round(RATE / self.recipe.frame_rate)
        face, example = simulate_tracks(False, frames * stride, rng), {}
        for cue, scaler in self.scalers.items():
            mean, variance = scaler.get_weights()
            noise = mean + np.sqrt(variance) * rng.standard_normal((frames, len(mean)))
            example[cue] = (face[cue][::stride] if cue in LANDMARKS else noise)[None].astype(np.float32)
        return example
