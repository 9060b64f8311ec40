"""Preparing each case once, in parallel, and finding it again by content and settings."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from joblib import Parallel, delayed

from kerasmed.code_digests import digest_step
from kerasmed.data.cases import Case
from kerasmed.digests import digest, digest_files
from kerasmed.errors import InputError
from kerasmed.progress import track
from kerasmed.training.cache_folder import cache_folder
from kerasmed.training.store import Arrays, Store

Preparation = Callable[[Case], Arrays]
"""A frozen dataclass with a `version` field and a `__call__`; its `repr` is part of the cache key.

It must not read the case's label or traits, and raises `InputError` for a file that cannot be read.
The road knows five optional entries of its result:

- "content": `digest_values` of the raw voxels, by which a copy of the scan is recognised;
- "proportions": their `digest_proportions`, by which a copy in other units is; `identify` gives both;
- "problem": why the case must be left out, such as a failed registration, or "";
- "quality" and "picture": a registration's score, and an RGB picture of it that shows no face.
"""

_WORTH_WORKERS = 6  # starting worker processes costs about as much as this many small cases


class Prepared(Store):
    """A case with its prepared arrays. Reports show its `number`, never its identifier."""

    def __init__(self, case: Case, number: int, folder: Path) -> None:
        super().__init__(folder)
        self.case = case
        self.number = number

    @property
    def key(self) -> str:
        return self.folder.name

    @cached_property
    def problem(self) -> str:
        return str(self.get("problem", ""))

    @cached_property
    def content(self) -> str:
        return str(self.get("content", self.key))


def prepare_cases(
    cases: Sequence[Case], preparation: Preparation, meanwhile: Callable[[], None] | None = None
) -> tuple[list[Prepared], list[str]]:
    """Return the cases that could be read, and a message for each that could not.

    `meanwhile` is called if this process would otherwise only wait for workers.
    """
    root = cache_folder() / "prepared"
    method = (repr(preparation), digest_step(preparation))

    def locate(number: int, case: Case) -> tuple[Prepared, bool]:
        sources = [*case.sources, case.mask] if case.mask else case.sources
        key = digest(method, case.mask is None, [digest_files(source.files) for source in sources])
        entry = Prepared(case, number, root / key)
        return entry, entry.is_intact()

    entries = Parallel(n_jobs=-1, prefer="threads")(delayed(locate)(*item) for item in enumerate(cases, start=1))
    missing = [entry for entry, intact in entries if not intact]
    jobs = -1 if len(missing) > _WORTH_WORKERS else 1
    workers = Parallel(n_jobs=jobs, return_as="generator", idle_worker_timeout=5)
    messages = workers(delayed(_prepare)(entry, preparation) for entry in missing)
    if meanwhile and jobs != 1:
        meanwhile()

    failed = {}
    for message, entry in zip(track(messages, "Preparing", len(missing)), missing, strict=True):
        if message:
            failed[entry.number] = message
    return [entry for entry, _ in entries if entry.number not in failed], list(failed.values())


def derive_views(
    cases: Sequence[Prepared], key: str, derive: Callable[[Prepared], Arrays], description: str
) -> dict[str, Store]:
    """What training reads of each case, computed once for all folds and runs. `key` names all that decides it."""
    root = cache_folder() / "views"
    code = digest_step(derive)
    views = {case.key: Store(root / digest(case.key, key, code)) for case in cases}
    missing = [case for case in cases if not views[case.key].is_intact()]
    for case in track(missing, description, len(missing)):
        views[case.key].write(derive(case))
    return views


def _prepare(entry: Prepared, preparation: Preparation) -> str | None:
    try:
        entry.write(preparation(entry.case))
    except InputError as error:
        return str(error)
    return None
