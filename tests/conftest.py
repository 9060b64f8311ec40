import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import kerasmed

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"

TINY = {
    "brain-age": {"patients": 10, "folds": 2, "epochs": 3},
    "depression": {"patients": 30, "folds": 2, "epochs": 4},
    "segmentation": {"patients": 10, "size": 32, "epochs": 2, "steps": 40, "unet": False},
    "anomaly": {"patients": 6, "spacing": 4, "epochs": 2, "steps": 40, "baselines": False},
    "bapl": {"patients": 24, "folds": 2, "epochs": 3},
}


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real scans in ../shared/data are absent")
    return REAL_DATA


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["KERASMED_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """Each task's quickest run, made once for all tests. They share one folder of models."""
    folder = tmp_path_factory.mktemp("tiny")

    @cache
    def run(task):
        return kerasmed.train(task, out=folder / task, models=folder / "models", **TINY[task])

    return run
