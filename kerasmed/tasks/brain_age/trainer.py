"""Training each member of the ensemble, from inputs that are computed once for all folds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasmed.host import seeded
from kerasmed.imaging import template
from kerasmed.imaging.warps import resized
from kerasmed.losses.age_bin_loss import divergence, soft_labels
from kerasmed.models import sfcn
from kerasmed.serving.export import Export
from kerasmed.tasks.brain_age import inference
from kerasmed.tasks.brain_age.calibration import Calibration, rounded_range
from kerasmed.tasks.brain_age.evaluation import column
from kerasmed.tasks.brain_age.groups import group_of
from kerasmed.tasks.brain_age.linear import MOST_SCANS, fit_linear
from kerasmed.tasks.brain_age.networks import REGION, build_network, build_scaler
from kerasmed.tasks.brain_age.pipeline import Augmentation, BrainAgePipeline, age_bins, derive_inputs, sex_labels
from kerasmed.tasks.brain_age.preparation import example_maps, model_inputs, usual_mix
from kerasmed.tasks.brain_age.settings import LEAST_TRAINING, BrainAgeSettings
from kerasmed.tasks.brain_age.starting_weights import StartingWeights
from kerasmed.tasks.brain_age.targets import targets_of
from kerasmed.training.cache import Prepared
from kerasmed.training.feed import Batch
from kerasmed.training.fold import Fold
from kerasmed.training.learner import Learner, Minimizer, Step, for_this_device
from kerasmed.training.run_folder import Outcome
from kerasmed.training.store import Arrays
from kerasmed.training.task import Trainer


class BrainAgeTrainer(Trainer):
    def __init__(self, settings: BrainAgeSettings, cases: Sequence[Prepared], file: Path | None, version: int) -> None:
        """`file` holds any starting weights, and `version` is the task's."""
        starting_weights = StartingWeights.read(file, settings.members) if file else None
        recipe = settings.resolved
        if starting_weights:
            recipe = replace(recipe, widths=starting_weights.widths)
        self.settings = settings
        self.recipe = recipe
        self.is_age = settings.target == "age"
        self.is_sfcn = settings.network == "sfcn" and not settings.builder
        self.bins = age_bins(targets_of([case.case for case in cases]), recipe) if self.is_age else np.arange(2.0)

        self.regions = derive_inputs(cases, settings, settings.regional_inputs, REGION, version)
        self.inputs = {stack: derive_inputs(cases, settings, stack, recipe.spacing, version) for stack in recipe.inputs}
        shapes = {stack: volumes[cases[0].key]["volume"].shape for stack, volumes in self.inputs.items()}

        # A stack's members take turns in one learner, and are then copied into the inference model.
        self.augments = {}
        self.learners = {}
        for stack, shape in shapes.items():
            scaler = build_scaler(shape, recipe, f"scaler_{stack.replace('+', '_')}")
            build = partial(build_network, shape, len(self.bins), settings, recipe, recipe.form)
            self.augments[stack] = Augmentation(scaler, recipe)
            self.learners[stack] = Learner(build, self._step, seed=settings.seed, augment=self.augments[stack])

        self.networks = {}
        for index, (name, stack) in enumerate(settings.members.items()):
            with seeded(1000 * settings.seed + index):
                self.networks[name] = build_network(shapes[stack], len(self.bins), settings, recipe, "pooled")
            self.networks[name].name = name
        if starting_weights:
            starting_weights.apply(self.networks, self.bins)

        self.initial_weights = {}
        for name, stack in settings.members.items():
            self._copy_weights(self.networks[name], self.learners[stack].network)
            self.initial_weights[name] = self.learners[stack].network.get_weights()

        scalers = {stack: augment.scaler for stack, augment in self.augments.items()}
        self.model = inference.build_inference(settings, scalers, self.networks, self.bins)
        self._fast_model = for_this_device(self.model)
        self._predict = tf.function(self._outputs_and_saliency, autograph=False)

    def fit(self, fold: Fold) -> None:
        rng = np.random.default_rng([fold.seed, fold.number])
        # A patient whom the starting model has seen is not scored, and must not be learnt from either.
        train = self._share_of([case for case in fold.train if not group_of(case.case)], rng)
        self.targets = targets_of([case.case for case in train])

        pipelines = {
            stack: BrainAgePipeline(train, self.inputs[stack], augment, self.recipe)
            for stack, augment in self.augments.items()
        }
        for name, stack in self.settings.members.items():
            fold.fit(
                self.learners[stack],
                pipelines[stack].batches,
                epochs=self.recipe.epochs,
                steps=pipelines[stack].steps,
                learning_rate=self.recipe.schedule(),
                weights=self.initial_weights[name],
                name=name,
            )
            self._copy_weights(self.learners[stack].network, self.networks[name])

        rows = rng.permutation(len(train))[:MOST_SCANS]
        self.linear = fit_linear((self.regions[train[row].key]["volume"] for row in rows), self.targets[rows])
        if self.recipe.ridge:
            inference.set_ridge(self.model, self.linear["ridge"])

    def predict(self, case: Prepared) -> Arrays:
        """The model's outputs, not yet calibrated; the baselines' answers; and the saliency."""
        outputs, saliency = self._predict(model_inputs(case, self.settings.maps))
        numbers = {name: values[0].numpy() for name, values in outputs.items() if values.dtype != tf.string}
        return numbers | {
            "elastic_net": self.linear["elastic_net"](self.regions[case.key]["volume"]),
            "mean": self.targets.mean(),
            "saliency": resized(saliency[0].numpy(), template.mni_grid(4).shape),
        }

    def export(self, outcomes: Sequence[Outcome]) -> Export:
        details: dict[str, Any] = {
            "networks": self.settings.members,
            "widths": self.recipe.widths if self.is_sfcn else None,
            "bins": self.bins.tolist(),
        }
        if self.settings.processed:
            details["tissue_mix"] = usual_mix([outcome.prepared for outcome in outcomes])
        if self.is_age:
            outcomes = [outcome for outcome in outcomes if not group_of(outcome.case)]
            true_ages = targets_of([outcome.case for outcome in outcomes])
            calibration = Calibration.fit(true_ages, column(outcomes, "age"), column(outcomes, "spread"))
            youngest, oldest = details["ages"] = rounded_range(self.targets)
            inference.set_calibration(self.model, calibration._replace(youngest=youngest, oldest=oldest))
            line = {"a": calibration.slope, "b": calibration.intercept}
            details["correction"] = line if calibration.has_correction else None
            details["mean_age"] = round(self.targets.mean(), 1)

        example = model_inputs(example_maps(self.settings.prepared_spacing), self.settings.maps)
        about = {name: inference.ABOUT[name] for name in ("preparation", *self.model.input, *self.model.output)}
        return Export(self.model, example, about, details)

    def count_epochs(self, *, is_final: bool) -> int:
        return self.recipe.epochs * len(self.settings.members)

    def _share_of(self, cases: Sequence[Prepared], rng: np.random.Generator) -> list[Prepared]:
        """The cases of `--train-share` of the patients."""
        patients = rng.permutation(sorted({case.case.patient for case in cases}))
        count = max(LEAST_TRAINING, round(self.settings.train_share * len(patients)))
        kept = set(patients[:count])
        return [case for case in cases if case.case.patient in kept]

    def _outputs_and_saliency(self, maps: Batch) -> tuple[Batch, tf.Tensor]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(maps)
            outputs = self._fast_model(maps, training=False)
        gradients = tape.gradient(outputs["age" if self.is_age else "male_score"], maps)
        return outputs, tf.add_n([tf.abs(each) for each in gradients.values() if each is not None])

    def _step(self, network: keras.Model) -> Step:
        optimizer = keras.optimizers.SGD if self.recipe.optimizer == "sgd" else keras.optimizers.Adam
        minimizer = Minimizer(optimizer(weight_decay=self.recipe.weight_decay), network.trainable_variables)
        scan_loss = self.settings.loss or divergence

        def loss(batch: Batch) -> tf.Tensor:
            targets = batch["targets"]
            labels = soft_labels(targets, self.bins, self.recipe.sigma) if self.is_age else sex_labels(targets)
            return tf.reduce_mean(scan_loss(labels, network(batch["volumes"], training=True)))

        return Step.minimizing(loss, minimizer)

    def _copy_weights(self, source: keras.Model, target: keras.Model) -> None:
        if self.is_sfcn:
            sfcn.set_weights(target, sfcn.get_weights(source))
        else:
            target.set_weights(source.get_weights())
