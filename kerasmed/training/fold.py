"""One fold's cases, and the training loop that every network goes through."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import tensorflow as tf

from kerasmed.errors import InputError
from kerasmed.files import naming_a_failed_write, write_json
from kerasmed.progress import Countdown, track
from kerasmed.training import devices
from kerasmed.training.cache import Prepared
from kerasmed.training.checkpoint import Checkpoint
from kerasmed.training.feed import Batches, epoch_generators
from kerasmed.training.learner import Learner
from kerasmed.training.schedules import Schedule


@dataclass(frozen=True)
class Fold:
    """The cases that a trainer may learn from. The held-out ones are not here."""

    number: int  # from 1; the final model's is 0
    title: str
    train: Sequence[Prepared]
    validation: Sequence[Prepared]
    folder: Path
    seed: int
    countdown: Countdown = field(default_factory=lambda: Countdown(1))  # in folds
    epochs_a_fold: int | None = None  # of all its networks together, where it has several

    def shared(self) -> "Fold":
        """A fold without cases that all folds of the run have in common, for pre-training."""
        folder = self.folder.with_name("shared")
        return replace(self, number=0, title="All folds", train=(), validation=(), folder=folder)

    def fit(
        self,
        learner: Learner,
        batches: Callable[[np.random.Generator], Batches],
        *,
        epochs: int,
        steps: int,
        learning_rate: Schedule,
        validate: Callable[[], Mapping[str, float]] | None = None,
        keeps_last: bool = False,
        weights: Sequence[np.ndarray] | None = None,
        name: str = "network",
    ) -> None:
        """Train the learner afresh, go on from its last saved epoch, or just restore it if it has finished.

        Args:
            batches: yields at least `steps` batches, with no randomness but the generator's.
            validate: scores the validation cases after each epoch. The epoch with the least "loss" is kept.
            keeps_last: keep the last epoch all the same. Once the rate has decayed, a lesser loss is mostly chance.
            weights: the network's starting weights, if not those that it was built with.
            name: tells this network from the fold's others, in file names and learning curves.
        """
        path = self.folder / f"{name}.npz"
        state = Checkpoint.read(path)
        learner.reset()
        if weights is not None:
            learner.network.set_weights(weights)
        learner.restore(state.latest)
        share_an_epoch = 1 / (self.epochs_a_fold or epochs)
        self.countdown.skip(share_an_epoch * len(state.history))
        remaining = range(len(state.history), epochs)
        for epoch in track(remaining, f"{self.title}, {name}, epochs", len(remaining)):
            draws, seeds = epoch_generators(self.seed, self.number, name, epoch)
            feed = learner.feed(islice(batches(draws), steps), seeds)
            learning_rates = [learning_rate(epoch + (step + 0.5) / steps, state.history) for step in range(steps)]
            logs = _train_epoch(learner, feed, learning_rates, partial(self.countdown.advance, share_an_epoch / steps))
            if not all(map(math.isfinite, logs.values())):
                raise InputError(
                    f"{self.title}: the loss of the {name} diverged in epoch {epoch + 1}. "
                    f"Earlier epochs are kept in {self.folder}. Try a lower --learning-rate, or another --seed."
                )

            state.latest = [variable.numpy() for variable in learner.variables]
            model_values = state.latest[: len(learner.model_variables)]
            if validate:
                logs |= {f"validation_{key}": float(value) for key, value in validate().items()}
                is_best = all(logs["validation_loss"] <= earlier["validation_loss"] for earlier in state.history)
                if is_best and not keeps_last:
                    state.best = model_values
            state.history.append(logs)
            if epoch == epochs - 1:
                state = Checkpoint(state.history, latest=state.best or model_values)
                learner.restore(state.latest)

            if devices.is_chief():
                state.write(path)
                with naming_a_failed_write(self.folder / "tensorboard"):
                    self._log(name, epoch, logs)
        learner.update_twin()
        if devices.is_chief():
            write_json(self.folder / f"{name}.history.json", state.history)

    def _log(self, name: str, epoch: int, logs: Mapping[str, float]) -> None:
        writer = tf.summary.create_file_writer(str(self.folder / "tensorboard" / name))
        with writer.as_default(step=epoch + 1):
            for key, value in logs.items():
                tf.summary.scalar(key, value)
        writer.close()


def _train_epoch(
    learner: Learner, feed: tf.data.Iterator, learning_rates: Sequence[float], after_step: Callable[[], None]
) -> dict[str, float]:
    means: dict[str, float] = defaultdict(float)
    for learning_rate in track(learning_rates, "  steps", len(learning_rates)):
        for name, value in learner.train_on_next(feed, tf.constant(learning_rate, tf.float32)).items():
            means[name] += float(value) / len(learning_rates)
        after_step()
    return dict(means)
