import os
import subprocess
import sys
from pathlib import Path

import pytest

import kerasmed
from kerasmed.tasks import TASKS
from tests.training.launch import example_package


@pytest.fixture
def train(monkeypatch, tmp_path):
    """Trains the manual's example task in a folder of its own."""
    monkeypatch.setitem(TASKS, "score", "Score")
    sys.modules.setdefault("kerasmed.tasks.score", example_package())
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # worker processes would not know the task
    monkeypatch.chdir(tmp_path)
    return lambda **settings: kerasmed.train("score", **{"folds": 2} | settings)


@pytest.fixture
def launch(tmp_path):
    started = []

    def start(*arguments, **environment):
        command = [sys.executable, Path(__file__).with_name("launch.py"), *map(str, arguments)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment, **streams))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
