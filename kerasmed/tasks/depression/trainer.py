"""Training the network on windows, fitting the regression beside it, and choosing between them."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from kerasmed.data.cues import LANDMARKS, Channels
from kerasmed.evaluation.thresholds import screening_threshold
from kerasmed.models.tdcn import build_tdcn
from kerasmed.progress import say
from kerasmed.serving.export import Export
from kerasmed.serving.predictor import call_on_one
from kerasmed.simulation.faces import RATE, simulate_tracks
from kerasmed.tasks.depression import features, inference
from kerasmed.tasks.depression.pipeline import DepressionPipeline, Scaling, labels_of
from kerasmed.tasks.depression.regression import balanced_loss, fit_regression
from kerasmed.tasks.depression.settings import DepressionSettings
from kerasmed.training import schedules
from kerasmed.training.cache import Prepared
from kerasmed.training.feed import Batch
from kerasmed.training.fold import Fold
from kerasmed.training.learner import Learner, Minimizer, Step, as_served
from kerasmed.training.run_folder import Outcome
from kerasmed.training.store import Arrays
from kerasmed.training.task import Trainer

LEAST_LEAD = 0.02  # in validation AUC. Between equals, the regression has learnt from more people


class DepressionTrainer(Trainer):
    def __init__(self, settings: DepressionSettings, channels: Channels, classes: Sequence[str]) -> None:
        self.settings = settings
        self.recipe = settings.resolved
        self.classes = list(classes)

        self.shapes = {cue: (self.recipe.window, len(names)) for cue, names in channels.items()}
        self.features = features.describe(channels, self.recipe.window)
        self.scalers = inference.build_scalers(self.shapes)
        self.learner = Learner(self._build, self._step, seed=settings.seed, augment=Scaling(self.scalers))
        self.classifier = inference.build_inference(self.learner.inference(), self.scalers, classes, self.recipe)
        specs = {cue: tf.TensorSpec((1, None, shape[1])) for cue, shape in self.shapes.items()}
        self._model = as_served(self.classifier.held_out, specs)

    def fit(self, fold: Fold) -> None:
        recipe = self.recipe
        pipeline = DepressionPipeline(fold.train, self.classes, self.scalers, recipe)
        truth = labels_of(fold.validation, self.classes)

        def validate() -> dict[str, float]:
            self.learner.update_twin()
            probabilities = self._stacked(fold.validation, "network")
            if recipe.balance:
                return {"loss": balanced_loss(probabilities, truth)}
            return {"loss": -np.log(probabilities[np.arange(len(truth)), truth] + 1e-9).mean()}

        fold.fit(
            self.learner,
            pipeline.batches,
            epochs=recipe.epochs,
            steps=pipeline.steps,
            learning_rate=self._schedule(),
            validate=validate,
        )

        self.commonest = np.bincount(pipeline.labels).argmax()
        self._fit_regression_and_choose(fold)
        say(f"{fold.title}: the model is {self.answering}.")

    def predict(self, case: Prepared) -> Arrays:
        outputs = self._outputs(case)
        del outputs["features"]
        thresholds = {f"{name}_threshold": value for name, value in self.thresholds.items()}
        return outputs | thresholds | {"commonest": self.commonest, "answering": self.answering}

    def export(self, outcomes: Sequence[Outcome]) -> Export:
        recipe = self.recipe
        details = {
            "window": recipe.window,
            "least_confidence": recipe.least_confidence,
            "drop_outliers": recipe.drop_outliers,
            "classifier": self.chosen,
        }
        about = inference.about(list(self.shapes), recipe, self.answering)
        return Export(self.classifier.exported, self._example(), about, details)

    def _fit_regression_and_choose(self, fold: Fold) -> None:
        everyone = [*fold.train, *fold.validation]
        labels = labels_of(everyone, self.classes)
        patients = [case.case.patient for case in everyone]
        regression = fit_regression(self._stacked(everyone, "features"), self.features, labels, patients)
        self.classifier.set_regression(regression)

        truth = labels[len(fold.train) :]
        by_network = self._stacked(fold.validation, "network")
        self.thresholds = {
            "network": self._threshold(by_network, truth),
            "regression": self._threshold(regression.held_out, labels),
        }

        self.chosen = self.recipe.classifier
        if self.chosen == "best":
            lead = _auc(by_network, truth) - _auc(regression.held_out[len(fold.train) :], truth)
            self.chosen = "network" if lead > LEAST_LEAD else "regression"
        self.answering = "the network" if self.chosen == "network" else f"the regression on {regression.reads}"
        self.classifier.set_choice(self.chosen, self.thresholds[self.chosen])

    def _threshold(self, probabilities: np.ndarray, truth: np.ndarray) -> float:
        if self.recipe.fit_threshold and len(self.classes) == 2:
            return screening_threshold(probabilities[:, 1], truth == 1)
        return 0.5

    def _schedule(self) -> schedules.Schedule:
        if self.recipe.cosine_decay:
            return schedules.warmed_up(schedules.cosine(self.recipe.learning_rate, self.recipe.epochs), 1)
        return schedules.constant(self.recipe.learning_rate)

    def _build(self) -> keras.Model:
        settings = self.settings
        if settings.builder:
            return settings.builder(self.shapes, len(self.classes))
        return build_tdcn(
            self.shapes,
            classes=len(self.classes),
            preset=self.recipe.preset,
            block=settings.network,
            paths=self.recipe.paths,
            pooling=settings.pooling,
            attention=not settings.no_attention,
            return_attention=not settings.no_attention,
        )

    def _step(self, network: keras.Model) -> Step:
        is_sgd = self.recipe.optimizer == "sgd"
        optimizer = keras.optimizers.SGD(momentum=0.9) if is_sgd else keras.optimizers.Adam()
        minimizer = Minimizer(optimizer, network.trainable_variables)
        errors = self.settings.loss or keras.losses.CategoricalCrossentropy(from_logits=True, reduction=None)

        def loss(batch: Batch) -> tf.Tensor:
            windows = {cue: batch[cue] for cue in self.shapes}
            logits = inference.as_dict(network(windows, training=True))["logits"]
            return tf.reduce_mean(errors(batch["labels"], logits))

        return Step.minimizing(loss, minimizer)

    def _outputs(self, case: Prepared) -> dict[str, np.ndarray]:
        return call_on_one(self._model, {cue: case[cue][None] for cue in self.shapes})

    def _stacked(self, cases: Sequence[Prepared], output: str) -> np.ndarray:
        return np.array([self._outputs(case)[output] for case in cases])

    def _example(self) -> dict[str, np.ndarray]:
        """A simulated face, and for the other cues noise of the training people's size."""
        rng = np.random.default_rng(0)
        frames = 60
        stride = round(RATE / self.recipe.frame_rate)
        face = simulate_tracks(False, frames * stride, rng)
        example = {}
        for cue, scaler in self.scalers.items():
            mean, variance = scaler.get_weights()
            noise = mean + np.sqrt(variance) * rng.standard_normal((frames, len(mean)))
            example[cue] = (face[cue][::stride] if cue in LANDMARKS else noise)[None].astype(np.float32)
        return example


def _auc(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The mean over the classes that are there, each against the rest."""
    present = np.unique(truth)
    if len(present) < 2:
        return 0.5
    return float(np.mean([roc_auc_score(truth == label, probabilities[:, label]) for label in present]))
