"""Calling a SavedModel in this process."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kerasmed.serving import layout
from kerasmed.startup import start_tensorflow


class LocalModel:
    def __init__(self, model: Path) -> None:
        self.folder = layout.newest(model)
        self.card = layout.read_card(self.folder)

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        typed = {name: np.asarray(inputs[name], spec["dtype"]) for name, spec in self.card.inputs.items()}
        return {name: as_array(value.numpy()) for name, value in self._loaded.serve(typed).items()}

    @cached_property
    def _loaded(self) -> Any:
        start_tensorflow()
        import tensorflow as tf

        try:
            return tf.saved_model.load(str(self.folder))
        except (OSError, RuntimeError, tf.errors.OpError) as error:
            raise OSError(f"the SavedModel in {self.folder} is damaged") from error


def as_array(values: np.ndarray) -> np.ndarray:
    """TensorFlow's strings are bytes; ours are text."""
    return np.strings.decode(values.astype(bytes), "utf-8") if values.dtype == object else values
