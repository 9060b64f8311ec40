"""`kerasmed` with the manual's example as a task, for tests that need a process of its own.

STOP_AT="SIGNAL NAME COUNT" sends the signal just before the COUNTth write that ends in NAME comes into place.
DEVICES=2 splits the processor in two.
"""

import importlib.util
import os
import signal
import sys
from pathlib import Path

from kerasmed.cli import main
from kerasmed.startup import start_tensorflow


def example_package():
    spec = importlib.machinery.ModuleSpec("kerasmed.tasks.score", None, is_package=True)
    spec.submodule_search_locations = [str(Path(__file__).parents[2] / "docs" / "example_task")]
    return importlib.util.module_from_spec(spec)


def stop_at(name, ending, count):
    replace, seen = os.replace, []

    def stopping(draft, path):
        seen.extend([path] * Path(path).match(ending))
        if len(seen) == int(count):
            signal.raise_signal(signal.Signals[name])
        replace(draft, path)

    os.replace = stopping


if __name__ == "__main__":
    from kerasmed.tasks import TASKS

    TASKS["score"], sys.modules["kerasmed.tasks.score"] = "Score", example_package()
    if "STOP_AT" in os.environ:
        stop_at(*os.environ["STOP_AT"].split())
    if "DEVICES" in os.environ:
        import tensorflow as tf

        parts = [tf.config.LogicalDeviceConfiguration()] * int(os.environ["DEVICES"])
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
        start_tensorflow()
    sys.exit(main())
