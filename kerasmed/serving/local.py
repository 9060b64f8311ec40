"""Calling an exported model in this process."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kerasmed.host import without_tf32
from kerasmed.serving import layout
from kerasmed.startup import start_tensorflow


class LocalModel:
    """The newest SavedModel under a folder."""

    def __init__(self, model: Path) -> None:
        self.folder = layout.newest(model)
        self.name = self.folder.resolve().parent.name
        self.title = f"{self.name}, version {self.folder.resolve().name}"
        self.card = layout.read_card(self.folder)

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        with without_tf32():
            return {name: as_array(value) for name, value in self._loaded.serve(self.card.typed(inputs)).items()}

    @cached_property
    def _loaded(self) -> Any:
        return _load(self.folder.resolve(), (self.folder / "card.json").stat().st_mtime_ns)


def as_array(tensor: Any) -> np.ndarray:
    """TensorFlow's strings are bytes; ours are text."""
    values = np.asarray(tensor)
    return np.strings.decode(values.astype(bytes), "utf-8") if values.dtype == object else values


@lru_cache(maxsize=2)  # loading takes far longer than answering, and a version never changes
def _load(folder: Path, written: int) -> Any:
    start_tensorflow()
    import tensorflow as tf

    try:
        return tf.saved_model.load(str(folder))
    except (OSError, RuntimeError, ValueError, IndexError, tf.errors.OpError) as error:
        raise OSError(f"the SavedModel in {folder} is damaged.") from error
