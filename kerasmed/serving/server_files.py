"""The files beside the models that start TF Serving. One that the user has changed is kept."""

from pathlib import Path

from kerasmed.digests import digest
from kerasmed.files import write_text
from kerasmed.progress import say

COMPOSE = "compose.yaml"

_GENERATED = "# Rewritten by kerasmed at each export. Remove this line to keep your own changes.\n"
# Version 0.1.0 wrote a compose file with these lines, which TF Serving refuses together.
_FAULTY_DIGEST = "083d0e0cb52265980dc0d6486f46b275"
_FAULTY_LINES = ("- --enable_batching=${BATCHING:-false}", "- --batching_parameters_file=/models/batching.config")


def write_server_files(models: Path) -> None:
    """List every model for TF Serving, and add the files that start it."""
    entries = [
        f'  config {{ name: "{name}" base_path: "/models/{name}" model_platform: "tensorflow" }}\n'
        for name in sorted(folder.name for folder in models.iterdir() if any(folder.glob("[0-9]*/saved_model.pb")))
    ]
    config = models / "models.config"
    if not config.exists() or config.read_text(encoding="utf-8").startswith(_GENERATED):
        write_text(config, "".join([_GENERATED, "model_config_list {\n", *entries, "}\n"]))
    mend_compose(models)
    for name in ("batching.config", COMPOSE):
        if not (models / name).exists():
            write_text(models / name, _template(name))


def mend_compose(models: Path) -> None:
    """Replace the compose file of version 0.1.0 or, if it has been edited, say what to change."""
    path = models / COMPOSE
    if not path.is_file():
        return
    text = path.read_text(encoding="utf-8", errors="replace")
    if digest(text) == _FAULTY_DIGEST:
        write_text(path, _template(COMPOSE))
        say(f"Updated {path}: TF Serving could not start with the earlier one.")
    elif set(_FAULTY_LINES) <= {line.strip() for line in text.splitlines()}:
        say(f"TF Serving cannot start with {path} unless BATCHING=true. Remove its --batching_parameters_file line.")


def _template(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
