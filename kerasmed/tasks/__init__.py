"""The tasks, one folder each. They are imported by name, so that using one does not load the others."""

from importlib import import_module
from typing import Any

from kerasmed.errors import InputError

# Each folder holds `settings.<Prefix>Settings`, `task.<Prefix>Task` and `predictor.<Prefix>Predictor`.
TASKS = {
    "bapl": "Bapl",
    "brain-age": "BrainAge",
    "segmentation": "Segmentation",
    "depression": "Depression",
    "anomaly": "Anomaly",
}


def part_of(task: str, part: str) -> Any:
    """The task's "settings", "task", "trainer" or "predictor" class."""
    if task not in TASKS:
        raise InputError(f'"{task}" is not a task. Choose from {", ".join(TASKS)}.')
    module = import_module(f"kerasmed.tasks.{task.replace('-', '_')}.{part}")
    return getattr(module, TASKS[task] + part.capitalize())
