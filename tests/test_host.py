"""As a library, kerasmed leaves the process to its host. As a command, it may set it up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from kerasmed.host import keras_defaults
from kerasmed.simulation.hearts import simulate_hearts


def output_of(*arguments, folder=None, **variables):
    ours = ("TF_", "KERAS_", "HF_HUB_VERBOSITY")  # tests of the command have set these
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | variables
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_training_predicting_and_loading_change_none_of_the_hosts_settings(tmp_path):
    simulate_hearts(tmp_path, 1)
    program = Path(__file__).with_name("host_program.py")
    output = output_of(program, min(tmp_path.glob("images/*")), folder=tmp_path)
    assert output.splitlines()[-1] == "Changed: []. Exported in float32."


def test_on_another_back_end_a_pipeline_feeds_fit_and_training_says_what_it_needs(tmp_path):
    pytest.importorskip("torch")
    program = """
import kerasmed.losses, keras, kerasmed
data = kerasmed.pipelines.load_segmentation(patients=10, size=32, steps=2)
model = kerasmed.models.build_unet(data.input_shape, classes=len(data.classes), widths=(4, 4))
model.compile("adam", kerasmed.losses.DiceCELoss())
model.fit(data.train, validation_data=data.validation, verbose=2)
try:
    kerasmed.train("segmentation", patients=10)
except kerasmed.InputError as error:
    print(error)
"""
    output = output_of("-c", program, folder=tmp_path, KERAS_BACKEND="torch")
    assert "val_loss" in output and 'this process has "torch"' in output


def test_the_command_takes_tensorflow_and_shares_a_gpu():
    program = (
        "import os, kerasmed.cli; kerasmed.cli.main(['compare', 'no', 'runs']); "
        "print(os.environ['KERAS_BACKEND'], os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"
    )
    assert output_of("-c", program, KERAS_BACKEND="torch").split() == ["tensorflow", "true"]


def test_our_models_run_in_full_float32_on_a_gpu():
    with keras_defaults():
        assert not tf.config.experimental.tensor_float_32_execution_enabled()
