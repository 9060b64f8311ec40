"""Fitting FCT and a U-Net to a fold, and choosing between them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import islice

import numpy as np

from kerasmed.progress import say
from kerasmed.serving.export import Export
from kerasmed.tasks.segmentation import graph
from kerasmed.tasks.segmentation.average_mask import AverageMask
from kerasmed.tasks.segmentation.budget import steps_within
from kerasmed.tasks.segmentation.ceiling import best_dice
from kerasmed.tasks.segmentation.classes import Classes
from kerasmed.tasks.segmentation.kind import Kind
from kerasmed.tasks.segmentation.networks import Blueprint, Inference, Network, design_of
from kerasmed.tasks.segmentation.pipeline import SegmentationPipeline
from kerasmed.tasks.segmentation.plan import Plan
from kerasmed.tasks.segmentation.sampling import Sampler
from kerasmed.tasks.segmentation.schedule import learning_rates
from kerasmed.tasks.segmentation.scoring import NETWORK_TITLES, mean_dice
from kerasmed.tasks.segmentation.segmenter import segment
from kerasmed.tasks.segmentation.settings import SegmentationSettings
from kerasmed.tasks.segmentation.starting_model import StartingModel
from kerasmed.tasks.segmentation.survey import Survey
from kerasmed.training.cache import Prepared
from kerasmed.training.fold import Fold
from kerasmed.training.run_folder import Outcome
from kerasmed.training.store import Arrays
from kerasmed.training.task import Trainer

MOST_CASES_TO_CHOOSE = 32


@dataclass(frozen=True)
class Fit:
    """What one fold has learnt."""

    plan: Plan
    description: dict[str, str]
    kind: Kind
    average: AverageMask
    models: dict[str, Inference]
    chosen: str


class SegmentationTrainer(Trainer):
    def __init__(self, settings: SegmentationSettings, classes: Classes) -> None:
        self.settings = settings
        self.classes = classes
        self.start = StartingModel.read(settings.weights) if settings.weights else None
        self.networks: dict[str, Network] = {}

    def fit(self, fold: Fold) -> None:
        pipeline = SegmentationPipeline(fold.train, self.classes, self.settings)
        plan, recipe = pipeline.plan, pipeline.recipe
        description = self._describe(plan, fold.train)
        say(f"{fold.title}: the plan, from {len(fold.train)} training cases")
        _say_rows(description)

        candidates, baselines = self._network_names()
        if not fold.number:  # the final model is compared with nothing
            baselines = []
        names = [*candidates, *baselines]
        steps = pipeline.steps
        if self.settings.minutes:
            learners = [self._network(name, pipeline, fold).learner for name in names]
            steps = steps_within(self.settings.minutes, fold, learners, pipeline, recipe.epochs)
        training = {"training": f"{recipe.epochs} epochs of {steps} batches of {pipeline.batch_size} windows"}
        _say_rows(training)

        models = {}
        for name in names:
            network = self._network(name, pipeline, fold)
            self._train(name, network, fold, pipeline, steps)
            models[name] = network.inference(plan, self.classes.values)
        chosen, reason = self._choose({name: models[name] for name in candidates}, plan, fold.validation)
        _say_rows({"model": reason})

        self.last = Fit(
            plan=plan,
            description=description | training | {"model": reason},
            kind=Kind.of([*fold.train, *fold.validation], plan),
            average=AverageMask(fold.train, self.classes),
            models=models,
            chosen=chosen,
        )

    def predict(self, case: Prepared) -> Arrays:
        fit = self.last
        masks = {name: self._segment(case, fit.plan, model) for name, model in fit.models.items()}
        average = fit.average.on(case["mask"].shape)
        return masks | {"chosen": fit.chosen, "average_mask": average, "plan": list(fit.description.items())}

    def export(self, outcomes: Sequence[Outcome]) -> Export:
        fit = self.last
        example = {
            "image": np.random.default_rng(0).uniform(0, 255, (1, *fit.plan.input_shape)),
            "levels": np.tile([0, 255], (1, fit.plan.channels, 1)),
            "position": np.zeros((1, 3)),
        }
        details = {
            "network": fit.chosen,
            "plan": asdict(fit.plan),
            "names": list(self.classes.names),
            "flips": self.settings.flips,
            "regions": dict(self.classes.regions),
            "legend": dict(self.classes.legend),
            "ignore_label": self.settings.ignore_label,
            "kind": asdict(fit.kind),
        }
        inputs = {name: example[name].astype(np.float32) for name in fit.plan.input_shapes}
        about = graph.about(fit.plan)
        about["preparation"] += f" The network is {fit.description['model']}."
        return Export(fit.models[fit.chosen].model, inputs, about, details)

    def count_epochs(self, *, is_final: bool) -> int:
        candidates, baselines = self._network_names()
        return self.settings.resolved.epochs * len(candidates if is_final else candidates + baselines)

    def _network_names(self) -> tuple[list[str], list[str]]:
        """Those that may be exported, and those that are only compared with."""
        settings = self.settings
        if self.start:  # a network that started at random would be no fair rival
            return ["custom" if settings.builder else self.start.network], []
        rivals = ["unet"] if settings.unet else []
        if settings.builder:
            return ["custom"], rivals
        if settings.resolved.network == "best":
            return [*rivals, "fct"], []  # the U-Net is the quicker to build, and so to show progress
        return [settings.resolved.network], [name for name in rivals if name != settings.resolved.network]

    def _describe(self, plan: Plan, cases: Sequence[Prepared]) -> dict[str, str]:
        rows = plan.describe(self.classes, Survey.of(cases, self.classes, plan.axis).spacing.tolist())
        ceilings = best_dice(cases, plan, self.classes)
        rows["best Dice possible"] = ", ".join(f"{name} {score:.2f}" for name, score in ceilings.items())
        if min(ceilings.values()) == 1:
            rows["best Dice possible"] = "1.00 for every class"
        return rows

    def _network(self, name: str, pipeline: SegmentationPipeline, fold: Fold) -> Network:
        builder = self.settings.builder if name == "custom" else None
        blueprint = Blueprint(
            design=builder or design_of(name, pipeline.plan, self.settings),
            augment=pipeline.augment,
            mixed_precision=pipeline.recipe.mixed_precision,
            optimizer=pipeline.recipe.optimizer,
            class_balance=pipeline.recipe.class_balance or 0.0,
            is_partly_drawn=self.settings.ignore_label is not None,
            loss=self.settings.loss,
        )
        if name not in self.networks or self.networks[name].blueprint != blueprint:
            self.networks[name] = Network(blueprint, fold.seed)
        return self.networks[name]

    def _train(self, name: str, network: Network, fold: Fold, pipeline: SegmentationPipeline, steps: int) -> None:
        recipe = pipeline.recipe
        validation = Sampler(fold.validation, pipeline.plan, self.classes)
        count = -(-len(validation.slices) // pipeline.batch_size) if recipe.whole_epochs else 1 + steps // 12

        def validate() -> dict[str, float]:
            """On the same windows every epoch."""
            network.refresh()
            batches = validation.batches(pipeline.batch_size, np.random.default_rng(fold.seed))
            return {"loss": network.validation_loss(map(pipeline.with_constants, islice(batches, count)))}

        fold.fit(
            network.learner,
            pipeline.batches,
            epochs=recipe.epochs,
            steps=steps,
            learning_rate=learning_rates(recipe),
            validate=validate,
            keeps_last=recipe.schedule == "cosine",
            weights=network.weights_from(self.start, self.classes.names) if self.start else None,
            name=name,
        )
        network.refresh()

    def _choose(self, models: dict[str, Inference], plan: Plan, validation: Sequence[Prepared]) -> tuple[str, str]:
        """The network with the best Dice on whole validation scans, and the words for it."""
        if len(models) == 1:
            (only,) = models
            return only, NETWORK_TITLES[only]
        cases = validation[:MOST_CASES_TO_CHOOSE]
        scores = {}
        for name, model in models.items():
            scores[name] = np.mean([mean_dice(case, self._segment(case, plan, model), self.classes) for case in cases])
        best, other = sorted(scores, key=lambda name: -scores[name])
        comparison = f"{scores[best]:.3f} on the validation patients, where {NETWORK_TITLES[other]} has"
        return best, f"{NETWORK_TITLES[best]}, with a Dice of {comparison} {scores[other]:.3f}"

    def _segment(self, case: Prepared, plan: Plan, model: Inference) -> np.ndarray:
        return segment(case, plan, model, len(self.classes), flips=self.settings.flips)


def _say_rows(rows: dict[str, str]) -> None:
    for name, text in rows.items():
        say(f"  {name:<19} {text}")
