"""The direction of imports, as docs/architecture.md gives it."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import kerasmed
from kerasmed.tasks import TASKS

PACKAGE = Path(kerasmed.__file__).parent
WITHOUT_TENSORFLOW = ("data", "imaging", "simulation", "evaluation", "reports", "pacs")


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def offenders(folder, *forbidden):
    files = list((PACKAGE / folder).rglob("*.py"))
    assert files
    return [(path.name, name) for path in files for name in imports_of(path) if name.startswith(forbidden)]


@pytest.mark.parametrize(
    "folder", [*WITHOUT_TENSORFLOW, "layers", "losses", "models", "augmentation", "training", "serving"]
)
def test_nothing_below_the_tasks_imports_them(folder):
    assert not offenders(folder, "kerasmed.tasks", "kerasmed.pipelines", "kerasmed.api", "kerasmed.cli")


@pytest.mark.parametrize("task", TASKS)
def test_no_task_imports_another(task):
    others = [f"kerasmed.tasks.{other.replace('-', '_')}" for other in TASKS if other != task]
    assert not offenders(f"tasks/{task.replace('-', '_')}", "kerasmed.pipelines", *others)


@pytest.mark.parametrize("folder", ["layers", "losses", "models"])
def test_networks_use_keras_alone(folder):
    assert not offenders(folder, "tensorflow", "kerasmed.training", "kerasmed.augmentation", "kerasmed.serving")


def test_reading_checking_and_reporting_do_not_load_tensorflow():
    files = [path for folder in WITHOUT_TENSORFLOW for path in (PACKAGE / folder).glob("[!_]*.py")]
    files += [path for part in ("settings", "task", "predictor") for path in PACKAGE.glob(f"tasks/*/{part}.py")]
    modules = [".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in files]
    code = f"import sys, kerasmed.cli, kerasmed.training.road, {', '.join(modules)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"tensorflow", "keras", "torch"} & set(loaded)


def test_no_private_name_of_another_library_is_used():
    """Ours are defined in the file that uses them. Named tuples and notebooks have a few public ones."""
    public = {"_replace", "_fields", "_asdict", "_repr_html_"}
    found = []
    for path in PACKAGE.rglob("*.py"):
        found += [name for name in imports_of(path) if re.search(r"\._|^keras\.src", name) and "typeshed" not in name]
        tree = ast.parse(path.read_text(encoding="utf-8"))
        own = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
        own |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
        found += [node.attr for node in attributes if re.match("_[a-z]", node.attr) and node.attr not in own | public]
    assert not found
