"""Exporting one inference model twice: as a SavedModel, and as model.keras."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from filelock import FileLock

from kerasmed.files import sweep, whole
from kerasmed.serving import layout
from kerasmed.serving.card import Card
from kerasmed.serving.card_page import card_page
from kerasmed.serving.local import keras_answer
from kerasmed.serving.signatures import write_saved_model


@dataclass(frozen=True)
class Export:
    """An inference model of stock layers and `keras.ops`, in float32, with dicts of inputs and outputs.

    Every input and output has a leading batch axis, and one output is the boolean "valid".
    """

    model: keras.Model
    example: Mapping[str, np.ndarray]  # a valid batch of one, which is synthetic: never a patient's
    about: Mapping[str, str]  # see `Card`
    details: Mapping[str, Any] = field(default_factory=dict)


def write_version(folder: Path, export: Export, card: Card, seen: Iterable[str]) -> Path:
    """Add the next version under `folder`, unless this run has already made one.

    `seen` holds `layout.fingerprint` of each scan that the model has learnt from.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(".export.lock")):
        sweep(folder)
        existing = layout.versions(folder)
        version = next((each for each in existing if layout.read_card(each).run == card.run), None)
        if version is None:
            layout.require_successor(folder, card.task, card.contract, card.simulated)
            version = folder / str(int(existing[-1].name) + 1 if existing else 1)
            card = replace(card, inputs=_describe(export.model.input), outputs=_describe(export.model.output))
            with whole(version) as draft:
                write_saved_model(draft, export.model, card)
                export.model.save(draft / "model.keras")
                (draft / "card.json").write_text(card.as_text(), encoding="utf-8")
                (draft / "README.md").write_text(card_page(card, folder.name), encoding="utf-8")
                (draft / layout.EXAMPLE).parent.mkdir()
                (draft / layout.SEEN).write_text("\n".join(sorted(set(seen))), encoding="utf-8")
                _record_example(draft, export, card)
    return version


def _describe(tensors: Mapping[str, keras.KerasTensor]) -> dict[str, Any]:
    return {name: {"shape": list(tensor.shape), "dtype": tensor.dtype} for name, tensor in tensors.items()}


def _record_example(folder: Path, export: Export, card: Card) -> None:
    inputs = card.typed(export.example)
    arrays = {f"input/{name}": values for name, values in inputs.items()}
    arrays |= {f"output/{name}": values for name, values in keras_answer(export.model, inputs).items()}
    np.savez_compressed(folder / layout.EXAMPLE, allow_pickle=False, **arrays)
    with tf.io.TFRecordWriter(str(folder / "assets.extra" / "tf_serving_warmup_requests")) as records:
        records.write(_prediction_log(inputs))


def _prediction_log(inputs: Mapping[str, np.ndarray]) -> bytes:
    """TF Serving's PredictionLog for one request. Its stubs are an extra, so the four fields are spelt out."""
    request = _field(1, _field(3, b"serving_default"))  # model_spec.signature_name
    for name, values in inputs.items():
        request += _field(2, _field(1, name.encode()) + _field(2, tf.make_tensor_proto(values).SerializeToString()))
    return _field(6, _field(1, request))  # predict_log.request


def _field(number: int, content: bytes) -> bytes:
    from google.protobuf.wrappers_pb2 import BytesValue

    # A BytesValue is field 1 holding the bytes; all after its one-byte tag is the same for any number.
    return bytes([number << 3 | 2]) + BytesValue(value=content).SerializeToString()[1:]
