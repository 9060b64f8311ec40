"""Global settings that our work depends on. They are the host program's, so each is put back as it was found."""

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from kerasmed.errors import InputError
from kerasmed.startup import start_tensorflow


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras's initialisers and random layers take their seeds from Python's generator, and users' may from NumPy's."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


def precision(policy: str) -> AbstractContextManager[None]:
    """The dtype policy of the layers that are made meanwhile."""
    import keras

    return _borrowed(keras.config.dtype_policy, keras.config.set_dtype_policy, policy)


def without_tf32() -> AbstractContextManager[None]:
    """TF32 keeps 10 of float32's 23 bits, so a GPU's answers would not be those of the export on a CPU."""
    start_tensorflow()
    import tensorflow as tf

    config = tf.config.experimental
    return _borrowed(config.tensor_float_32_execution_enabled, config.enable_tensor_float_32_execution, False)


@contextmanager
def keras_defaults(seed: int = 0) -> Iterator[None]:
    """Models are built and run as in a fresh process, whatever the host has set for its own."""
    start_tensorflow()
    import keras

    config = keras.config
    with (
        seeded(seed),
        without_tf32(),
        precision("float32"),
        _borrowed(config.floatx, config.set_floatx, "float32"),
        _borrowed(config.image_data_format, config.set_image_data_format, "channels_last"),
    ):
        yield


def require_tensorflow_backend() -> None:
    start_tensorflow()
    import keras

    if (backend := keras.config.backend()) != "tensorflow":
        raise InputError(
            f'Training and verifying need Keras\'s "tensorflow" back end, but this process has "{backend}". '
            "Set KERAS_BACKEND=tensorflow before Keras is imported, or use the kerasmed command."
        )


@contextmanager
def _borrowed(read: Callable[[], Any], write: Callable[[Any], None], value: Any) -> Iterator[None]:
    found = read()
    write(value)
    try:
        yield
    finally:
        write(found)
