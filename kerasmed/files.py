"""Writing files so that they appear whole, and stay private."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_FULL = 2**20  # bytes free


def private_folder(path: Path) -> Path:
    """Create a folder that only its owner reads and git ignores; an existing one is left as it is."""
    if not path.is_dir() or not any(path.iterdir()):
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o700)
        (path / ".gitignore").write_text("*\n", encoding="utf-8")
    return path


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder to; it becomes `path` only on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        with naming_a_full_disk(path.parent):
            yield draft
        os.replace(draft, path)
    finally:
        _remove(draft)


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """NumPy, HDF5 and TensorFlow each fail in words of their own when there is no room."""
    try:
        yield
    except Exception as error:
        if shutil.disk_usage(folder).free < _FULL:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder)) from error
        raise


def sweep(folder: Path) -> None:
    """Remove the drafts that a killed process left. The caller holds the folder's lock."""
    for draft in list(folder.rglob(".draft-*")):
        _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False, default=str) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
