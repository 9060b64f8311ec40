"""A stand-in for TF Serving on loopback, from its documented REST format and its official gRPC stubs."""

import base64
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


class Servable(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, version):
        self.name, self.number = version.parent.name, int(version.name)
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        self.signatures = tf.compat.v1.saved_model.load(self.session, ["serve"], str(version)).signature_def
        self.asked_for, self.delay = [], 0

    def run(self, signature, inputs, version):
        self.asked_for.append(version)
        time.sleep(self.delay)
        spec = self.signatures[signature]
        assert set(inputs) == set(spec.inputs)
        feeds = {spec.inputs[name].name: values for name, values in inputs.items()}
        return self.session.run({name: each.name for name, each in spec.outputs.items()}, feeds)

    def Predict(self, request, context):
        spec = request.model_spec
        if spec.name != self.name:
            context.abort(grpc.StatusCode.NOT_FOUND, f"Servable not found for request: Latest({spec.name})")
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        outputs = self.run(spec.signature_name, inputs, spec.version.value or None)
        return predict_pb2.PredictResponse(
            model_spec={"name": self.name, "version": {"value": self.number}},
            outputs={name: tf.make_tensor_proto(values) for name, values in outputs.items()},
        )


class Rest(BaseHTTPRequestHandler):
    def do_GET(self):
        servable = self.server.servable
        if self.path != f"/v1/models/{servable.name}":
            return self.reply(404, {"error": "Could not find any versions of model"})
        states = {servable.number + 1: "LOADING", servable.number: "AVAILABLE"}
        return self.reply(200, {"model_version_status": [{"version": str(n), "state": s} for n, s in states.items()]})

    def do_POST(self):
        version = re.fullmatch(r"/v1/models/[^/]+(?:/versions/(\d+))?:predict", self.path)[1]
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body, object_hook=lambda item: base64.b64decode(item["b64"]) if "b64" in item else item)
        inputs = {name: np.array(values, object) for name, values in request["inputs"].items()}
        outputs = self.server.servable.run(request["signature_name"], inputs, version and int(version))
        lists = {name: values.tolist() for name, values in outputs.items()}
        self.reply(200, {"outputs": lists if len(lists) > 1 else next(iter(lists.values()))})

    def reply(self, status, content):
        with suppress(ConnectionError):  # the client may have timed out
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content, default=bytes.decode).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve():
    """Serves a version's folder, and gives the servable with its two addresses."""
    stops = []

    def start(version):
        servable, rest = Servable(version), ThreadingHTTPServer(("127.0.0.1", 0), Rest)
        rest.servable = servable
        threading.Thread(target=rest.serve_forever, args=(0.02,), daemon=True).start()
        rpc = grpc.server(ThreadPoolExecutor(1), options=[("grpc.max_receive_message_length", -1)])
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(servable, rpc)
        port = rpc.add_insecure_port("127.0.0.1:0")
        rpc.start()
        stops.extend([rest.shutdown, rest.server_close, lambda: rpc.stop(0)])
        return servable, [f"http://127.0.0.1:{rest.server_port}", f"grpc://127.0.0.1:{port}"]

    yield start
    for stop in stops:
        stop()
