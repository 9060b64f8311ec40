"""Fitting FCT and its baselines to a fold."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import islice

import numpy as np

from kerasmed.losses import DiceCELoss
from kerasmed.models.fct import PRESETS, Design
from kerasmed.pipelines.feed import Batches
from kerasmed.progress import say
from kerasmed.serving.export import Export
from kerasmed.tasks.segmentation import graph
from kerasmed.tasks.segmentation.average_mask import AverageMask
from kerasmed.tasks.segmentation.classes import Classes
from kerasmed.tasks.segmentation.kind import Kind
from kerasmed.tasks.segmentation.networks import Blueprint, Network
from kerasmed.tasks.segmentation.plan import make_plan
from kerasmed.tasks.segmentation.recipe import Recipe, make_recipe
from kerasmed.tasks.segmentation.sampling import Sampler
from kerasmed.tasks.segmentation.segmenter import segment
from kerasmed.tasks.segmentation.settings import SegmentationSettings
from kerasmed.training.cache import Prepared
from kerasmed.training.fold import Fold
from kerasmed.training.run_folder import Outcome
from kerasmed.training.store import Arrays
from kerasmed.training.task import Trainer


class SegmentationTrainer(Trainer):
    def __init__(self, settings: SegmentationSettings, classes: Classes) -> None:
        self.settings, self.classes = settings, classes
        self.own = "custom" if settings.builder else settings.network
        self.networks: dict[str, Network] = {}

    def fit(self, fold: Fold) -> None:
        self.plan = make_plan(fold.train, self.classes, self.settings)
        self.kind = Kind.of([*fold.train, *fold.validation], self.plan)
        sampler = Sampler(fold.train, self.plan, self.classes)
        recipe = make_recipe(self.settings, self.plan, len(sampler.slices))
        self.described = self.plan.describe(self.classes)
        self.described["training"] = f"{recipe.epochs} epochs of {recipe.steps} batches of {recipe.batch} windows"
        say(f"{fold.title}: the plan, from {len(fold.train)} training cases")
        for name, text in self.described.items():
            say(f"  {name:<18} {text}")
        self.average = AverageMask(fold.train, self.classes)
        with_baseline = self.settings.unet and fold.number  # the final model is compared with nothing
        for name in dict.fromkeys([self.own, *(["unet"] if with_baseline else [])]):
            self._fit_network(name, fold, sampler, recipe)

    def predict(self, case: Prepared) -> Arrays:
        masks = {
            "model" if name == self.own else name: segment(
                case, self.plan, network, len(self.classes), flips=self.settings.flips
            )
            for name, network in self.networks.items()
        }
        return masks | {"average_mask": self.average.on(case["mask"].shape), "plan": list(self.described.items())}

    def export(self, outcomes: Sequence[Outcome]) -> Export:
        example = np.random.default_rng(0).uniform(0, 255, (1, *self.plan.input_shape)).astype(np.float32)
        details = {"plan": asdict(self.plan), "names": list(self.classes.names), "flips": self.settings.flips}
        details |= {"regions": dict(self.classes.regions), "legend": dict(self.classes.legend)}
        details["kind"] = asdict(self.kind)
        return Export(self.networks[self.own].model, {"image": example}, graph.about(self.plan), details)

    def _fit_network(self, name: str, fold: Fold, sampler: Sampler, recipe: Recipe) -> None:
        blueprint = self._blueprint(name, recipe)
        if name not in self.networks or self.networks[name].blueprint != blueprint:
            self.networks[name] = Network(blueprint, fold.seed)
        network, validation = self.networks[name], Sampler(fold.validation, self.plan, self.classes)
        network.use(self.plan, self.classes.values)
        limits = np.array([[pair or (0, 0) for pair in self.plan.limits]] * recipe.batch, np.float32)

        def batches(rng: np.random.Generator) -> Batches:
            return (batch | {"limits": limits} for batch in sampler.batches(recipe.batch, rng, blueprint.margin))

        def validate() -> dict[str, float]:
            """On the same windows every epoch: each slice for the paper, and a sample for the default recipe."""
            network.refresh()
            is_paper = self.settings.recipe == "paper"
            count = -(-len(validation.slices) // recipe.batch) if is_paper else 1 + recipe.steps // 8
            loss, one_hot = self.settings.loss or DiceCELoss(), np.eye(len(self.classes), dtype=np.float32)
            losses = [
                loss(one_hot[batch["mask"]], np.log(network(batch)["probabilities"] + 1e-20))
                for batch in islice(validation.batches(recipe.batch, np.random.default_rng(fold.seed)), count)
            ]
            return {"loss": float(np.mean(losses))}

        steps, epochs = recipe.steps, recipe.epochs
        fold.fit(network.learner, batches, epochs=epochs, steps=steps, rate=recipe.rate, validate=validate, name=name)
        network.refresh()

    def _blueprint(self, name: str, recipe: Recipe) -> Blueprint:
        plan = self.plan
        return Blueprint(
            design=self._design(recipe) if name == "fct" else None,
            input_shape=plan.input_shape,
            depth=plan.depth,
            classes=len(self.classes),
            fixed=tuple(pair is not None for pair in plan.limits),
            margin=tuple(side // 4 if plan.spacing else 0 for side in plan.window),
            warp=recipe.warp,
            jitter=recipe.jitter,
            mixed_precision=recipe.mixed_precision,
            builder=self.settings.builder if name == self.own else None,
            loss=self.settings.loss,
        )

    def _design(self, recipe: Recipe) -> Design:
        preset, depth = PRESETS[recipe.preset], self.plan.depth
        ablations = {name: getattr(self.settings, name) for name in ("branches", "skips", "pyramid", "supervised")}
        return replace(preset, widths=preset.widths[:depth], heads=preset.heads[:depth], **ablations)
