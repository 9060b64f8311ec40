"""Exporting one inference model twice: as a SavedModel, and as model.keras."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from filelock import FileLock

from kerasmed.files import whole
from kerasmed.serving import layout
from kerasmed.serving.card import Card


@dataclass(frozen=True)
class Export:
    """An inference model of stock layers and `keras.ops`, in float32, with dicts of inputs and outputs.

    Every input and output has a leading batch axis, and one output is the boolean "valid".
    """

    model: keras.Model
    example: Mapping[str, np.ndarray]  # a valid batch of one, which is synthetic: never a patient's
    about: Mapping[str, str]  # see `Card`
    details: Mapping[str, Any] = field(default_factory=dict)


def write_version(folder: Path, export: Export, card: Card) -> Path:
    """Add the next version under `folder`, unless this run has already made one."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        existing = layout.versions(folder)
        if existing and layout.read_card(existing[-1]).run == card.run:
            return existing[-1]
        layout.require_successor(folder, card.task, card.contract, card.simulated)
        version = folder / str(int(existing[-1].name) + 1 if existing else 1)
        card = replace(card, inputs=_describe(export.model.input), outputs=_describe(export.model.output))
        with whole(version) as draft:
            _write_saved_model(draft, export.model, card)
            export.model.save(draft / "model.keras")
            (draft / "card.json").write_text(card.as_text(), encoding="utf-8")
    return version


def _describe(tensors: Mapping[str, keras.KerasTensor]) -> dict[str, Any]:
    return {name: {"shape": list(tensor.shape), "dtype": tensor.dtype} for name, tensor in tensors.items()}


def _write_saved_model(folder: Path, model: keras.Model, card: Card) -> None:
    specs = {name: tf.TensorSpec(spec["shape"], spec["dtype"], name) for name, spec in card.inputs.items()}
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda inputs: model(inputs, training=False), [specs])
    archive.write_out(str(folder), verbose=False)
