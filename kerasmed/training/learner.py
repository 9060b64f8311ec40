"""A network with its training step, built and traced once and then reset for each fold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasmed.host import precision, seeded
from kerasmed.layers.by_slices import with_volumes_by_slices
from kerasmed.layers.stand_ins import layers_in
from kerasmed.serving.local import as_array
from kerasmed.serving.predictor import Model
from kerasmed.training import devices, fused
from kerasmed.training.feed import Augment, Batch, Feed


class Minimizer:
    """An optimiser with the variables that it moves."""

    def __init__(self, optimizer: keras.Optimizer, variables: Sequence[keras.Variable]) -> None:
        self.optimizer = optimizer
        self.variables = list(variables)
        optimizer.build(self.variables)

    def __call__(self, loss: Callable[[], tf.Tensor]) -> tf.Tensor:
        """Take one step down `loss`, which is a mean over the replica's own cases."""
        with tf.GradientTape() as tape:
            value = tf.cast(loss(), tf.float32)
            share = value / devices.strategy().num_replicas_in_sync  # the optimiser sums over replicas
        self.optimizer.apply(tape.gradient(share, self.variables), self.variables)
        return value


@dataclass(frozen=True)
class Step:
    """What a task does with one batch."""

    run: Callable[[Batch], Mapping[str, tf.Tensor]]  # returns the scalars to log, "loss" among them
    minimizers: Sequence[Minimizer]
    state: Sequence[keras.Layer] = ()  # built layers beside the network: a loss with centres, a discriminator

    @classmethod
    def minimizing(
        cls, loss: Callable[[Batch], tf.Tensor], minimizer: Minimizer, state: Sequence[keras.Layer] = ()
    ) -> "Step":
        """The step of one optimiser on one loss."""
        return cls(lambda batch: {"loss": minimizer(lambda: loss(batch))}, [minimizer], state)


def supervised(loss: Callable[[Batch, Any], tf.Tensor]) -> Callable[[keras.Model], Step]:
    """The usual step: Adam on `loss(batch, outputs)`, for a network whose inputs are named as in the batch."""

    def step(network: keras.Model) -> Step:
        def mean_loss(batch: Batch) -> tf.Tensor:
            return tf.reduce_mean(loss(batch, network({name: batch[name] for name in network.input}, training=True)))

        return Step.minimizing(mean_loss, Minimizer(keras.optimizers.Adam(), network.trainable_variables))

    return step


class Learner:
    """Holds the network, its optimisers and its feed.

    Args:
        build: makes the network. It is called again for a float32 twin, which predicts and is exported.
        step: makes the training step for a model on that network's layers, with any other variables that it needs.
        augment: a stateless `tf.data` function of a batch and a seed.
        mixed_precision: train in bfloat16 where the hardware has it.
    """

    def __init__(
        self,
        build: Callable[[], keras.Model],
        step: Callable[[keras.Model], Step],
        *,
        seed: int,
        augment: Augment | None = None,
        mixed_precision: bool = False,
    ) -> None:
        self._build = build
        self._twin: keras.Model | None = None
        self._strategy = devices.strategy()
        replicas = self._strategy.num_replicas_in_sync
        policy = "mixed_bfloat16" if mixed_precision and devices.has_bfloat16() else "float32"
        self._is_plain = replicas == 1 and policy == "float32"
        with seeded(seed), self._strategy.scope(), precision(policy):
            self.network = build()
            fast = for_this_device(self.network)
            self._step = step(fused.with_fused_norms(fast) if replicas == 1 else fast)
        owners = [self.network, *self._step.state]
        if replicas > 1:
            _share_statistics(owners)
        # Not `weights`: `variables` also holds dropout's random state, which a resumed run needs.
        self.model_variables = [variable for owner in owners for variable in owner.variables]
        self.variables = list(self.model_variables)
        for minimizer in self._step.minimizers:
            self.variables += minimizer.optimizer.variables
        self._initial = [_compact(variable.numpy()) for variable in self.variables]
        self.feed = Feed(augment, multiple_of=replicas)
        self.train_on_next = tf.function(self._train_on_next, autograph=False)

    def reset(self) -> None:
        self.restore(self._initial)

    def restore(self, values: Sequence[np.ndarray]) -> None:
        """Set `variables`, or only the `model_variables` with which they begin."""
        for variable, value in zip(self.variables, values, strict=False):
            variable.assign(value)

    def update_twin(self) -> None:
        """Copy the weights to the model that `inference` has handed out, if that is not the network itself."""
        if self._twin is not None:
            self._twin.set_weights(self.network.get_weights())

    def inference(self) -> keras.Model:
        """The network as it stands, in float32 on one device.

        It is always the same object, so trace it once. This call and `Fold.fit` bring its weights up to date.
        """
        if self._is_plain:
            return self.network
        if self._twin is None:
            self._twin = self._build()
        self.update_twin()
        return self._twin

    def _train_on_next(self, batches: tf.data.Iterator, learning_rate: tf.Tensor) -> dict[str, tf.Tensor]:
        for minimizer in self._step.minimizers:
            minimizer.optimizer.learning_rate.assign(learning_rate)
        logs = self._strategy.run(self._train_on_share, args=(next(batches),))
        return {name: self._strategy.reduce("MEAN", value, axis=None) for name, value in logs.items()}

    def _train_on_share(self, batch: Batch) -> Mapping[str, tf.Tensor]:
        # Every worker draws the same global batch, so the result does not depend on how many there are.
        replica = tf.distribute.get_replica_context()
        if (count := replica.num_replicas_in_sync) > 1:
            batch = {name: values[replica.replica_id_in_sync_group :: count] for name, values in batch.items()}
        return self._step.run(batch)


def for_this_device(model: keras.Model) -> keras.Model:
    """The same model, in the form that is fastest here. A GPU has good 3D kernels."""
    return model if tf.config.list_physical_devices("GPU") else with_volumes_by_slices(model)


def predicting(model: keras.Model, signature: Any = None) -> Callable[[Any], Any]:
    """The model as a graph. It is told that it is not training, since a user's augmentation layers assume it is."""
    specs = None if signature is None else [signature]
    fast = for_this_device(model)
    return tf.function(lambda inputs: fast(inputs, training=False), input_signature=specs, autograph=False)


def as_served(model: keras.Model, signature: Any = None) -> Model:
    """The model as a `Predictor` calls its export: NumPy arrays in and out, with strings as text."""
    graph = predicting(model, signature)
    return lambda inputs: {name: as_array(values) for name, values in graph(inputs).items()}


def _share_statistics(owners: Sequence[keras.Layer]) -> None:
    """Make every batch norm take its statistics over all replicas."""
    for owner in owners:
        for layer in layers_in(owner):
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.synchronized = True


def _compact(value: np.ndarray) -> np.ndarray:
    """An optimiser's slots start as zeros, which need no memory to remember."""
    return value if value.any() else np.broadcast_to(np.zeros((), value.dtype), value.shape)
