"""A program with settings of its own that uses kerasmed, and prints whichever of them have changed."""

import ctypes
import logging
import os
import platform
import random
import signal
import sys
import warnings

import numpy as np

# The libraries that kerasmed uses set things up for themselves, once, as they are imported.
for library in (
    "tensorflow",
    "keras",
    "cv2",
    "sklearn",
    "nilearn.datasets",
    "pydicom",
    "huggingface_hub.file_download",
):
    __import__(library)
keras, tf = sys.modules["keras"], sys.modules["tensorflow"]

LOGGERS = ("", "tensorflow", "absl", "huggingface_hub")


def reuses_freed_blocks():
    """Left alone, glibc takes a first large block from the system, and the next from its heap."""
    if platform.libc_ver()[0] != "glibc":
        return True
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    for _ in range(2):
        block = libc.malloc(30 * 2**20)
        is_mapped = ctypes.c_size_t.from_address(block - 8).value & 2
        libc.free(ctypes.c_void_p(block))
    return not is_mapped


def settings():
    return {
        "environment": dict(os.environ),
        "Python's generator": random.getstate(),
        "NumPy's generator": repr(np.random.get_state()[1].tolist()),  # noqa: NPY002
        "TensorFlow's seed": tf.compat.v1.get_seed(1),
        "warning filters": list(warnings.filters),
        "log levels": [logging.getLogger(name).getEffectiveLevel() for name in LOGGERS],
        "signal handlers": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        "precision": (keras.config.dtype_policy().name, tf.config.experimental.tensor_float_32_execution_enabled()),
    }


def builder(shape, classes):
    image = keras.Input(shape)
    norms.append(keras.layers.BatchNormalization())
    calls.append(norms[-1].call)
    return keras.Model(image, keras.layers.Conv2D(classes, 3, padding="same")(norms[-1](image)))


if __name__ == "__main__":
    keras.utils.set_random_seed(7)
    keras.config.set_dtype_policy("mixed_float16")
    before, norms, calls, symbols = settings(), [], [], []
    sys.addaudithook(lambda event, arguments: event == "ctypes.dlsym" and symbols.append(arguments[1]))

    import kerasmed
    from kerasmed.weight_files import find_weights

    small = {"patients": 10, "size": 32, "steps": 2}
    run = kerasmed.train("segmentation", **small, epochs=1, unet=False, builder=builder)
    kerasmed.verify(run.model)
    kerasmed.predict(run.model, sys.argv[1])
    list(kerasmed.pipelines.load_segmentation(**small).train)
    find_weights("resnet50")

    changed = [name for name, value in settings().items() if value != before[name]]
    if [norm.call for norm in norms] != calls:
        changed.append("a layer's call")
    if "mallopt" in symbols or not reuses_freed_blocks():
        changed.append("malloc")
    exported = keras.models.load_model(run.model / "model.keras")
    print(f"Changed: {changed}. Exported in {exported.layers[-1].layers[-1].compute_dtype}.")
