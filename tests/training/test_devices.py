"""Several replicas against one, on the grader with its batch norm, mix-up and class centres."""

import json
import signal
import socket

import numpy as np

from tests.conftest import TINY, flags_of

COMMAND = ("train", "bapl", *flags_of(TINY["bapl"]), "--out", "run")


def assert_same_weights_and_centres(folder, expected):
    with np.load(folder / "network.npz") as found, np.load(expected / "network.npz") as single:
        assert list(found) == list(single)
        names = [name for name in single if name != "history"]
        assert single[names[-1]].shape[0] == 3 and single[names[-1]].any()  # the centres
        for name in names:
            allowed = 0.01 * np.linalg.norm(single[name]) + 1e-6  # a constrained weight may end at 0
            assert np.linalg.norm(found[name] - single[name]) <= allowed, name


def test_two_devices_match_one(tiny_run, launch, tmp_path):
    single = tiny_run("bapl")
    process = launch(*COMMAND, "--fold", 1, DEVICES="2")
    assert process.communicate() and process.returncode == 0
    assert_same_weights_and_centres(tmp_path / "run/folds/1", single.fold_folder(1))


def test_two_workers_match_one_and_go_on_after_one_is_killed(tiny_run, launch, tmp_path):
    single = tiny_run("bapl")

    def cluster(**chief):
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            workers = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}
        roles = [json.dumps({"cluster": workers, "task": {"type": "worker", "index": index}}) for index in (0, 1)]
        return launch(*COMMAND, TF_CONFIG=roles[0], **chief), launch(*COMMAND, TF_CONFIG=roles[1])

    chief, other = cluster(STOP_AT="SIGKILL network.npz 2")
    assert chief.wait() == -signal.SIGKILL
    assert other.wait(timeout=120) == 1 and "same command" in other.communicate()[1]
    chief, other = cluster()
    outputs = [each.communicate(timeout=300) for each in (chief, other)]
    assert (chief.returncode, other.returncode) == (0, 0), outputs
    assert "Report:" in outputs[0][0] and "Report:" not in outputs[1][0]
    for number in (1, 2, 0):
        assert_same_weights_and_centres(
            tmp_path / "run" / single.fold_folder(number).relative_to(single.folder), single.fold_folder(number)
        )
