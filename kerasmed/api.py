"""The Python API. The command line calls these same functions."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kerasmed.serving.settings import PredictSettings
from kerasmed.tasks import part_of

if TYPE_CHECKING:
    import pandas as pd

    from kerasmed.training.run_folder import Run


def train(task: str, **settings: Any) -> "Run":
    """Cross-validate, report and export. The settings are the trainer's flags, with `_` for `-`."""
    from kerasmed.training.road import Road

    return Road(_task(task, settings)).travel()


def predict(model: str | Path, scans: str | Path, **settings: Any) -> "pd.DataFrame":
    """Answer for a file or a folder. A case that could not be answered says why in its `problem` column."""
    from kerasmed.serving import predict as prediction
    from kerasmed.serving.local import LocalModel

    loaded = LocalModel(Path(model))
    predictor = part_of(loaded.card.task, "predictor")(loaded.card, _settings(PredictSettings, settings))
    return prediction.predict(predictor, loaded, Path(scans))


def _task(name: str, settings: dict[str, Any]) -> Any:
    return part_of(name, "task")(_settings(part_of(name, "settings"), settings))


def _settings(kind: Any, values: dict[str, Any]) -> Any:
    paths = {field.name for field in fields(kind) if field.type in (Path, Path | None)}
    return kind(**{key: Path(value) if key in paths and value else value for key, value in values.items()})
