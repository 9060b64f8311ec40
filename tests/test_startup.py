import os
import subprocess
import sys


def test_tensorflow_shares_a_gpu_and_computes_in_full_float32_even_when_it_is_not_quiet():
    code = (
        "from kerasmed.startup import start_tensorflow; start_tensorflow(); import os, tensorflow as tf; "
        "print(tf.config.experimental.tensor_float_32_execution_enabled(), os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    environment["TF_CPP_MIN_LOG_LEVEL"] = "1"
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["False", "true"]
