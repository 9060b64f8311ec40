"""What every task's export promises."""

import inspect
import re
import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import kerasmed
from kerasmed import InputError
from kerasmed.serving import layout
from kerasmed.serving.server_files import write_server_files
from kerasmed.tasks import TASKS

# BatchingParameters in TF Serving's session_bundle_config.proto, which its Python stubs lack.
BATCHING_FIELDS = {
    **dict.fromkeys(["max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads"], r"\d+"),
    "max_execution_batch_size": r"\d+",
    "enable_large_batch_splitting": "true|false",
}


@pytest.fixture(params=TASKS)
def run(request, tiny_run):
    return tiny_run(request.param)


@pytest.fixture(scope="module")
def downstream(tiny_run):
    command = [sys.executable, Path(__file__).with_name("downstream.py"), *(tiny_run(task).model for task in TASKS)]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_both_formats_give_the_trainers_answer_without_kerasmed(run, downstream):
    assert str(run.model) in downstream.stdout.splitlines(), downstream.stderr


def test_the_graph_holds_only_operations_that_a_server_has(run):
    (graph,) = SavedModel.FromString((run.model / "saved_model.pb").read_bytes()).meta_graphs
    nodes = [*graph.graph_def.node, *(node for each in graph.graph_def.library.function for node in each.node_def)]
    assert {node.op for node in nodes} <= set(dir(tf.raw_ops))
    assert not [node.op for node in nodes if re.search("PyFunc|Xla|Random", node.op)]
    for name in ("serving_default", "serve_bytes", "card"):
        tensors = [*graph.signature_def[name].inputs.values(), *graph.signature_def[name].outputs.values()]
        assert tensors and all(each.tensor_shape.dim[0].size == -1 for each in tensors)


def test_the_warm_up_request_is_the_recorded_example(run):
    (record,) = tf.data.TFRecordDataset(str(run.model / "assets.extra/tf_serving_warmup_requests"))
    request, example = PredictionLog.FromString(record.numpy()).predict_log.request, np.load(run.model / layout.EXAMPLE)
    assert request.model_spec.signature_name == "serving_default"
    assert set(request.inputs) == set(layout.read_card(run.model).inputs)
    assert all(np.array_equal(tf.make_ndarray(each), example[f"input/{name}"]) for name, each in request.inputs.items())


def test_an_export_names_no_patient_and_no_path(run):
    table = pd.read_csv(run.folder / "predictions.csv", dtype=str)
    secrets = {name for name in (*table["id"], *table["patient"]) if len(name) > 5} | {run.folder.parent.name}
    with zipfile.ZipFile(run.model / "model.keras") as archive:
        contents = [archive.read("config.json"), archive.read("metadata.json")]
    contents += [(run.model / name).read_bytes() for name in ("card.json", "README.md", "saved_model.pb", layout.SEEN)]
    secrets |= {str(Path(kerasmed.__file__).parent), sys.prefix}
    assert not [secret for secret in secrets for content in contents if secret.encode() in content]
    assert "(simulated)" in (run.model / "README.md").read_text()


def test_the_servers_files_parse_and_a_users_edit_is_kept(tiny_run, tmp_path):
    shutil.copytree(tiny_run("bapl").model, tmp_path / "pet" / "3")
    write_server_files(tmp_path)
    (entry,) = text_format.Parse((tmp_path / "models.config").read_text(), ModelServerConfig()).model_config_list.config
    assert (entry.name, entry.base_path, entry.model_platform) == ("pet", "/models/pet", "tensorflow")
    for line in (tmp_path / "batching.config").read_text().splitlines()[1:]:
        name, value = re.fullmatch(r"(\w+) \{ value: (\w+) \}", line).groups()
        assert re.fullmatch(BATCHING_FIELDS[name], value)
    compose = (tmp_path / "compose.yaml").read_text()
    assert set(re.findall(r'- "(.*):\d+:\d+"', compose)) == {"127.0.0.1"}
    assert compose == (Path(__file__).parents[2] / "saved_models/compose.yaml").read_text()
    (tmp_path / "models.config").write_text("# mine")
    write_server_files(tmp_path)
    assert (tmp_path / "models.config").read_text() == "# mine"


def test_bytes_of_the_wrong_length_are_refused_and_not_taken_for_two_cases(tiny_run):
    model = tiny_run("bapl").model
    volume = np.load(model / layout.EXAMPLE)["input/volume"]
    loaded = tf.saved_model.load(str(model))
    with pytest.raises(tf.errors.InvalidArgumentError):
        loaded.serve_bytes({"volume_bytes": [zlib.compress(2 * volume.tobytes(), 1)]})


def test_model_keras_can_be_fine_tuned(run):
    model, example = keras.models.load_model(run.model / "model.keras"), np.load(run.model / layout.EXAMPLE)
    with tf.GradientTape() as tape:
        outputs = model({name: example[f"input/{name}"] for name in model.input})
        loss = sum(tf.reduce_sum(each**2) for each in outputs.values() if each.dtype.is_floating)
    gradients = tape.gradient(loss, model.trainable_variables)
    assert gradients and all(each is not None and np.isfinite(each).all() for each in gradients)
    assert any(each.numpy().any() for each in gradients)


def test_no_layer_of_model_keras_trains_unless_told_to(run):
    calls = [
        inspect.signature(each.call) for each in keras.models.load_model(run.model / "model.keras")._flatten_layers()
    ]
    defaults = {call.parameters["training"].default for call in calls if "training" in call.parameters}
    assert defaults and True not in defaults


def test_verify_notices_a_changed_model(tiny_run, tmp_path):
    version = shutil.copytree(tiny_run("bapl").model, tmp_path / "bapl" / "1")
    model = keras.models.load_model(version / "model.keras")
    model.trainable_weights[0].assign(-model.trainable_weights[0])
    model.save(version / "model.keras")
    with pytest.raises(InputError, match=r'model\.keras: "probabilities" is not as recorded') as found:
        kerasmed.verify(tmp_path / "bapl")
    assert "SavedModel" not in str(found.value)
