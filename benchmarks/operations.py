"""Where a TensorFlow call spends its time, and how much arithmetic it holds."""

import math
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path


def by_operation(work: Callable[[], object]) -> Counter[str]:
    """The seconds in each kind of operation during one call, summed over threads, and "waiting" for input."""
    import tensorflow as tf
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            work()
        trace = XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    times = Counter()
    for plane in trace.planes:
        for event in (event for line in plane.lines for event in line.events):
            name, _, kind = plane.event_metadata[event.metadata_id].name.rpartition(":")
            if name == "IteratorGetNextOp:":
                times["waiting"] += event.duration_ps / 1e12
            elif name and not name.endswith(":") and kind.isidentifier():
                times[kind.removeprefix("_Mkl").removeprefix("Native")] += event.duration_ps / 1e12
    return times


def gigaflop_in(graph) -> float:
    """Of the convolutions and matrix products, in a graph whose shapes are all known."""

    def count(operation) -> int:
        kind, inputs, outputs = operation.type, operation.inputs, operation.outputs
        if "MatMul" in kind:
            is_turned = operation.get_attr("transpose_a" if kind == "MatMul" else "adj_x")
            return math.prod(outputs[0].shape) * inputs[0].shape[-1 - is_turned]
        if not kind.startswith(("Conv2D", "Conv3D")):
            return 0
        result, kernel = inputs[2] if "Backprop" in kind else outputs[0], outputs[0] if "Filter" in kind else inputs[1]
        return math.prod(result.shape) * math.prod(kernel.shape[:-1])

    return 2 * sum(map(count, graph.get_operations())) / 1e9
