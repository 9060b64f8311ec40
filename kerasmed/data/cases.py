"""The units of a cohort: where a scan lies, and what is known about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """One scan, picture or recording on disk."""

    id: str  # distinct among the sources found together, and safe as a file name
    path: Path  # the file or folder, as messages name it
    files: tuple[Path, ...]  # every file whose bytes decide what is read: slices, a pair's halves, a sidecar

    @classmethod
    def of_file(cls, path: Path) -> "Source":
        return cls(path.name.removesuffix(".gz").rsplit(".", 1)[0], path, (path,))


@dataclass(frozen=True)
class Case:
    """One row of a cohort. Cases that share `patient` always share a fold."""

    id: str
    patient: str
    sources: tuple[Source, ...]  # one, or one for each channel, contrast or cue
    mask: Source | None = None
    label: str | float | None = None
    traits: Mapping[str, str] = field(default_factory=dict)  # "site", "sex", "split", where known

    @property
    def source(self) -> Source:
        return self.sources[0]
