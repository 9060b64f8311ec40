"""Starting TensorFlow without its noise."""

import logging
import os
from functools import cache


@cache
def start_tensorflow() -> None:
    """Import TensorFlow quietly. Set TF_CPP_MIN_LOG_LEVEL=0 to see what it says."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    # Some lines are written by C++ before any log level is read, so only the descriptor can hide them.
    standard_error = os.dup(2)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            import tensorflow as tf

            tf.config.list_physical_devices()
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)
