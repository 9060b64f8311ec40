"""A network of one plan: its learner, and its twin that predicts and is exported."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kerasmed.errors import InputError
from kerasmed.losses import DiceCELoss
from kerasmed.models import fct, unet
from kerasmed.tasks.segmentation.graph import inference_model
from kerasmed.tasks.segmentation.pipeline import Augmentation
from kerasmed.tasks.segmentation.plan import Plan
from kerasmed.tasks.segmentation.settings import SegmentationSettings
from kerasmed.tasks.segmentation.starting_model import StartingModel
from kerasmed.training.feed import Batch
from kerasmed.training.learner import Learner, Minimizer, Step, predicting
from kerasmed.training.muon import Muon


@dataclass(frozen=True)
class Blueprint:
    """All that a training graph depends on. Folds whose plans agree in it share one `Network`."""

    design: fct.Design | tuple[int, ...] | Callable[..., keras.Model]  # FCT's, a U-Net's widths, or a user's builder
    augment: Augmentation
    mixed_precision: bool
    optimizer: str = "adam"
    class_balance: float = 0.0
    is_partly_drawn: bool = False
    loss: Callable[..., tf.Tensor] | None = None


def design_of(name: str, plan: Plan, settings: SegmentationSettings) -> fct.Design | tuple[int, ...]:
    def widened(widths: Sequence[int]) -> tuple[int, ...]:
        return tuple(round(width * plan.width) for width in widths)

    if name == "unet":
        return widened(unet.PRESETS["compact"][: plan.depth + 1])
    preset = fct.PRESETS[settings.resolved.preset]
    levels = slice(plan.depth)
    ablations = {name: getattr(settings, name) for name in ("branches", "skips", "pyramid", "supervised")}
    return replace(preset, widths=widened(preset.widths[levels]), heads=preset.heads[levels], **ablations)


class Network:
    def __init__(self, blueprint: Blueprint, seed: int) -> None:
        self.blueprint = blueprint
        self.learner = Learner(
            self._build, self._step, seed=seed, augment=blueprint.augment, mixed_precision=blueprint.mixed_precision
        )

    def inference(self, plan: Plan, values: Sequence[int]) -> "Inference":
        """This plan's inference model, which has the learner's weights as of the last `refresh`."""
        return Inference(inference_model(self._twin, plan, values))

    def refresh(self) -> None:
        for own, twins in self._paired_layers(self._twin):
            twins.set_weights(own.get_weights())

    def validation_loss(self, batches: Iterable[Batch]) -> float:
        return float(np.mean([self._loss_as_exported(batch) for batch in batches]))

    def weights_from(self, start: StartingModel, class_names: Sequence[str]) -> list[np.ndarray]:
        """The earlier model's weights. A class that it lacks keeps its random ones in the last layer."""
        try:
            exported = keras.models.load_model(start.file)
        except (ValueError, OSError) as error:
            raise InputError(f"{start.file}: cannot be read. Copy or export it again.") from error
        earlier = next(layer for layer in exported.layers if isinstance(layer, keras.Model))
        columns = start.columns_for(class_names)

        self.learner.reset()
        try:
            *pairs, (own_head, earlier_head) = self._paired_layers(earlier)
            for own, old in pairs:
                own.set_weights(old.get_weights())
            head = own_head.get_weights()
            for values, old_values in zip(head, earlier_head.get_weights(), strict=True):
                values[..., list(columns)] = old_values[..., list(columns.values())]
            own_head.set_weights(head)
        except (ValueError, IndexError) as error:
            raise InputError(
                f"{start.file} is another network than this run's. Pass the --preset and other flags that it had."
            ) from error
        return self.learner.network.get_weights()

    def _paired_layers(self, exported: keras.Model) -> list[tuple[keras.Layer, keras.Layer]]:
        """Each layer with weights of a network without deep supervision, after the learner's layer for it."""
        network = self.learner.network
        layers = [layer for layer in exported.layers if layer.weights]
        if callable(self.blueprint.design):  # its layers may be named by chance, but both networks have them all
            return list(zip([layer for layer in network.layers if layer.weights], layers, strict=True))
        return [(network.get_layer(layer.name), layer) for layer in layers]

    @cached_property
    def _twin(self) -> keras.Model:
        return self._build(training=False)

    @cached_property
    def _loss_as_exported(self) -> Callable[[Batch], tf.Tensor]:
        def loss(batch: Batch) -> tf.Tensor:
            batch = self.blueprint.augment.without_chance(batch)
            logits = keras.tree.flatten(self._twin(batch["image"], training=False))[0]
            return self._loss(batch["truth"], logits)

        return tf.function(loss, autograph=False)

    def _build(self, training: bool = True) -> keras.Model:
        design = self.blueprint.design
        augment = self.blueprint.augment
        shape, classes = augment.network_shape, augment.classes
        if isinstance(design, fct.Design):
            return fct.build_fct(shape, classes=classes, design=design, deep_supervision=training, training=training)
        if callable(design):
            return design(shape, classes)
        is_3d = augment.dimensions == 3
        return unet.build_unet(shape, classes=classes, widths=design, lean=is_3d, deep_supervision=training and is_3d)

    def _step(self, network: keras.Model) -> Step:
        def loss(batch: Batch) -> tf.Tensor:
            """Each scale counts half as much as the next finer one."""
            outputs = keras.tree.flatten(network(batch["image"], training=True))
            weights = 0.5 ** np.arange(len(outputs))
            losses = [self._loss(_shrunk(batch["truth"], 2**level), logits) for level, logits in enumerate(outputs)]
            return sum(float(weight) * each for weight, each in zip(weights / weights.sum(), losses, strict=True))

        optimizer = Muon() if self.blueprint.optimizer == "muon" else keras.optimizers.Adam()
        return Step.minimizing(loss, Minimizer(optimizer, network.trainable_variables))

    def _loss(self, truth: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        blueprint = self.blueprint
        logits = tf.cast(logits, tf.float32)
        if blueprint.loss:
            return ops.mean(blueprint.loss(truth, logits))
        loss = DiceCELoss(class_balance=blueprint.class_balance, reduction=None)
        if not blueprint.is_partly_drawn:
            return ops.mean(loss(truth, logits))
        is_drawn = ops.sum(truth, axis=-1)
        shares = ops.divide_no_nan(truth, is_drawn[..., None])
        return ops.divide_no_nan(ops.sum(loss(shares, logits, is_drawn)), ops.sum(is_drawn))


class Inference:
    """An inference model, called as an exported one is."""

    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self._call = predicting(model, {name: tf.TensorSpec(x.shape) for name, x in model.input.items()})

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: np.asarray(value) for name, value in self._call(dict(inputs)).items()}


def _shrunk(truth: tf.Tensor, factor: int) -> tf.Tensor:
    """A volume's truth is sampled, since averaging it would take as long as a layer of the network."""
    if factor == 1:
        return truth
    if len(truth.shape) == 4:
        return ops.average_pool(truth, factor)
    for axis in (1, 2, 3):  # four times as fast as one strided slice
        truth = tf.gather(truth, np.arange(factor // 2, truth.shape[axis], factor), axis=axis)
    return truth
