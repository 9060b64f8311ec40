"""With mock variables, named as srun's manual names them."""

import pytest

from kerasmed.training import slurm


@pytest.fixture
def step(monkeypatch):
    def enter(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))

    return enter


@pytest.mark.parametrize(
    ("hosts", "names"),
    [
        ("n[9-10]", "n9 n10"),
        ("n[09-10,12],login", "n09 n10 n12 login"),
        ("rack[1-2]-n[01,03]", "rack1-n01 rack1-n03 rack2-n01 rack2-n03"),
        ("gpu[1-2]-ib,a", "gpu1-ib gpu2-ib a"),
    ],
)
def test_host_lists_keep_slurms_order(hosts, names):
    assert slurm.expand_hosts(hosts) == names.split()


def test_each_task_finds_an_address_on_its_own_node(step):
    step(STEP_NODELIST="n[9-11]", STEP_TASKS_PER_NODE="2(x2),1", JOB_ID=123456)
    found = []
    for rank, host in enumerate(["n9", "n9", "n10", "n10", "n11"]):
        step(PROCID=rank)
        config = slurm.tf_config()
        found.append(config["cluster"]["worker"][config["task"]["index"]])
        assert found[-1].startswith(f"{host}:")
    assert found == config["cluster"]["worker"] and len(set(found)) == 5

    step(PROCID=1, NODEID=1, LOCALID=0)  # --distribution=cyclic
    assert slurm.tf_config()["task"]["index"] == 2
    step(JOB_ID=123457)
    assert not set(found) & set(slurm.tf_config()["cluster"]["worker"])


def test_tasks_share_a_nodes_gpus_unless_slurm_has_given_each_its_own(step):
    step(STEP_TASKS_PER_NODE="2", PROCID=1)
    assert (slurm.own_gpus([]), slurm.own_gpus([0]), slurm.own_gpus([0, 1, 2, 3])) == ([], [0], [1, 3])
    step(GPUS_PER_TASK=2)
    assert slurm.own_gpus([0, 1]) == [0, 1]


def test_an_interactive_shell_waits_for_no_other_task(step):
    step(STEP_NUM_TASKS=4)
    assert slurm.is_one_of_several_tasks()
    step(PTY_PORT=40000)
    assert not slurm.is_one_of_several_tasks()


def two_tasks(launch, *flags):
    step = {"STEP_NUM_TASKS": "2", "STEP_NODELIST": "127.0.0.[1]", "STEP_TASKS_PER_NODE": "2", "JOB_ID": "77"}
    variables = {f"SLURM_{name}": value for name, value in step.items()} | {"LOKY_MAX_CPU_COUNT": "1"}
    command = ("train", "score", "--folds", 2, "--epochs", 1)
    tasks = [launch(*command, *own, SLURM_PROCID=str(rank), **variables) for rank, own in enumerate(flags)]
    return [(*task.communicate(timeout=200), task.returncode) for task in tasks]


def test_two_tasks_on_a_node_without_gpus_train_one_model(launch):
    chief, other = two_tasks(launch, (), ())
    assert chief[1:] == other[1:] == ("", 0) and "Report:" in chief[0] and "Report:" not in other[0]


def test_tasks_with_different_folds_do_not_pool_their_gradients(launch):
    ends = two_tasks(launch, ("--fold", 1), ("--fold", 2))
    assert all(status == 1 for *_, status in ends) and any("The workers differ" in errors for _, errors, _ in ends)
