"""A folder for predictions that may also hold the user's own files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kerasmed.digests import digest_files
from kerasmed.errors import InputError
from kerasmed.files import private_folder, whole


class Outputs:
    """Replaces only the files that it wrote itself and that no one has edited since."""

    def __init__(self, folder: Path) -> None:
        if folder.is_file():
            raise InputError(f"--out must be a folder, but {folder} is a file.")
        self.folder = private_folder(folder)
        self._ledger = folder / ".kerasmed-written"
        self._written = set(self._ledger.read_text("utf-8").splitlines() if self._ledger.exists() else ())

    def wrote(self, path: Path) -> bool:
        return path.parent.resolve() == self.folder.resolve() and _entry(path.name, path) in self._written

    def require_free(self, name: str) -> Path:
        path = self.folder / name
        if path.exists() and not (path.is_file() and self.wrote(path)):
            raise InputError(f"{path} is already there, and is not as kerasmed wrote it. Choose another --out.")
        return path

    @contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """Yield the path to write `name` to."""
        with whole(self.require_free(name)) as draft:
            yield draft
            entry = _entry(name, draft)
            self._written.add(entry)
            with self._ledger.open("a", encoding="utf-8") as ledger:
                print(entry, file=ledger)


def _entry(name: str, content: Path) -> str:
    return f"{digest_files([content])} {name}"
