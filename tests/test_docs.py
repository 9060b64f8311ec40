"""The manual's commands, programs, names and links."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from kerasmed import api, cli
from kerasmed.tasks import TASKS
from kerasmed.training.cache import cache_folder

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def commands(page):
    """The arguments of each kerasmed command and trainer script."""
    text = "".join(blocks(page, "(?:bash|sh)")).replace("\\\n", " ").replace("$SLURM_ARRAY_TASK_ID", "1")
    for script, flags in re.findall(r"(?:(?:^|[ /])kerasmed|python trainers/(\w+)\.py)(?= |$)([^&\n]*)", text, re.M):
        if script or flags.split()[:1] in [[name] for name in cli.COMMANDS]:
            yield (["train", script.replace("_", "-")] if script else []) + shlex.split(flags, comments=True)


@pytest.fixture
def workspace(tiny_run, tmp_path, monkeypatch):
    """The files that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_run("bapl").model, "saved_models/bapl/1")
    shutil.copy(min(cache_folder().glob("simulated/bapl-*/scans/*")), "scan.nii.gz")
    Path("scans").mkdir()
    shutil.copy("scan.nii.gz", "scans")


@pytest.mark.parametrize("arguments", [each for page in PAGES for each in commands(page)], ids=" ".join)
def test_a_command_reaches_the_api_with_valid_settings(arguments, monkeypatch):
    calls = []
    answer = [] if arguments[0] == "check" else pd.DataFrame({"problem": [""]})
    monkeypatch.setattr(api, arguments[0], lambda *places, **settings: calls.append(places) or answer)
    assert cli.main(arguments) == 0 and len(calls) == 1


def test_the_serving_page_runs(workspace, capsys):
    page = ROOT / "docs/serving.md"
    for arguments in commands(page):
        if arguments[0] != "evaluate" and "--server" not in arguments:
            assert cli.main(arguments) == 0
    exec(blocks(page, "python")[0], {})
    assert "[ True]" in capsys.readouterr().out and Path("predictions/scan.html").exists()


def test_the_python_page_runs(workspace, capsys):
    for program in (*blocks(ROOT / "docs/python.md", "python"), *blocks(ROOT / "docs/formats.md", "python")):
        exec(program, {})
    assert re.search(r"accuracy.*simulated.*Epoch 2/2", capsys.readouterr().out, re.S)


def test_the_listed_names_exist():
    rows = re.findall(r"^\| `(kerasmed\.[\w.]+)` \| (.*) \|$", (ROOT / "docs/python.md").read_text("utf-8"), re.M)
    assert rows
    for module, names in rows:
        assert set(re.findall(r"`(\w+)`", names)) <= set(dir(import_module(module)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]


@pytest.mark.parametrize("task", TASKS)
def test_each_trainer_script_shows_its_flags(task):
    script = ROOT / "trainers" / f"{task.replace('-', '_')}.py"
    assert f"kerasmed train {task}" in subprocess.check_output([sys.executable, script, "--help"], text=True)
