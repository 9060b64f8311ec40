"""Where a TensorFlow call spends its time."""

import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path


def by_operation(work: Callable[[], object], shown: int = 6) -> str:
    """The kinds of operation that take longest in one call, as shares of all operations' time."""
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
            if name and not name.endswith(":") and kind.isidentifier() and "Iterator" not in kind:
                times[kind.removeprefix("_Mkl").removeprefix("Native")] += event.duration_ps
    return ", ".join(f"{kind} {time / times.total():.0%}" for kind, time in times.most_common(shown))
