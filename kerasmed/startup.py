"""Starting TensorFlow."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache


@cache
def start_tensorflow() -> None:
    """Import TensorFlow quietly, and set it up for GPUs. Set TF_CPP_MIN_LOG_LEVEL=0 to see what it says."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Otherwise the first process takes all of a GPU's memory, and a second job gets none.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    is_quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
    with _silenced() if is_quiet else nullcontext():
        import tensorflow as tf

        tf.config.list_physical_devices()
    # TF32 keeps 10 of float32's 23 bits, so a GPU's answers would not be those of the export on a CPU.
    tf.config.experimental.enable_tensor_float_32_execution(False)


@contextmanager
def _silenced() -> Iterator[None]:
    # Some lines are written by C++ before any log level is read, so only the descriptor can hide them.
    standard_error = os.dup(2)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)
