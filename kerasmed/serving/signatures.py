"""The SavedModel and its three signatures: plain arrays, compact bytes, and the card."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from kerasmed.layers.by_slices import with_volumes_by_slices
from kerasmed.serving.card import Card


def write_saved_model(folder: Path, model: keras.Model, card: Card) -> None:
    fast = with_volumes_by_slices(model)
    # One function behind both signatures, so that the graph is traced and stored once.
    serve = tf.function(lambda inputs: fast(inputs, training=False), autograph=False)
    arrays = {name: tf.TensorSpec(spec["shape"], spec["dtype"], name) for name, spec in card.inputs.items()}
    packed = {f"{name}_bytes": tf.TensorSpec([None], tf.string, f"{name}_bytes") for name in arrays}
    for name, spec in card.inputs.items():
        if None in spec["shape"][1:]:
            packed[f"{name}_shape"] = tf.TensorSpec([None, len(spec["shape"]) - 1], tf.int32, f"{name}_shape")

    def serve_arrays(inputs: Mapping[str, tf.Tensor]) -> Any:
        return serve(inputs)

    def serve_bytes(inputs: Mapping[str, tf.Tensor]) -> Any:
        return serve({name: _unpacked(inputs, name, spec) for name, spec in arrays.items()})

    def serve_card(index: tf.Tensor) -> Any:
        return {"card": tf.fill(tf.shape(index), card.as_text())}  # a server's batching needs the leading axis

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", serve_arrays, [arrays])
    archive.add_endpoint("serve_bytes", serve_bytes, [packed])
    archive.add_endpoint("card", serve_card, [tf.TensorSpec([None], tf.int32, "index")])
    archive.write_out(str(folder), verbose=False)


def _unpacked(inputs: Mapping[str, tf.Tensor], name: str, spec: tf.TensorSpec) -> tf.Tensor:
    payload = inputs[f"{name}_bytes"]
    shapes = inputs.get(f"{name}_shape")
    values = tf.io.decode_raw(tf.io.decode_compressed(payload, "ZLIB"), spec.dtype)
    shape = spec.shape[1:]
    checks = []
    if shapes is not None:
        shape = shapes[0]
        checks.append(tf.debugging.assert_equal(shapes, shapes[:1], "A batch must have one shape."))
    # The batch size is stated, not inferred, so that a wrong length is an error rather than two cases.
    with tf.control_dependencies(checks):
        return tf.ensure_shape(tf.reshape(values, tf.concat([tf.shape(payload), shape], 0)), spec.shape)
