"""Starting TensorFlow, and what the command may set for its own process but a library must not."""

import ctypes
import logging
import os
import platform
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from types import ModuleType

from wrapt import register_post_import_hook

_MALLOC = {"M_TRIM_THRESHOLD": (-1, 2**28), "M_TOP_PAD": (-2, 2**26), "M_MMAP_THRESHOLD": (-3, 2**25)}


def set_up_process() -> None:
    """For the command alone. Set TF_CPP_MIN_LOG_LEVEL=0 to see what TensorFlow says."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Otherwise the first process takes all of a GPU's memory, and a second job gets none.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if _is_quiet():
        register_post_import_hook(_log_errors_alone, "tensorflow")


def keep_freed_memory() -> None:
    """For the command alone. Every step frees the buffers that the next one needs, and Linux is slow to return them."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC.values():
            ctypes.CDLL(None).mallopt(option, size)


@cache
def start_tensorflow() -> None:
    """Import TensorFlow, in silence if the process has asked it to be quiet."""
    with _silenced() if _is_quiet() else nullcontext():
        import tensorflow as tf

        tf.config.list_physical_devices()


def _is_quiet() -> bool:
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3"


def _log_errors_alone(tensorflow: ModuleType) -> None:
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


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
