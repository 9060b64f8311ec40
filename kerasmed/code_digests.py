"""Short names for code, so that what other code computed never passes for this code's result."""

import inspect
import sys
import sysconfig
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from kerasmed.digests import digest, digest_files

PACKAGE = Path(__file__).parent


def digest_package() -> str:
    """Name kerasmed itself. Its source counts too, since a clone changes while its version does not."""
    return digest(version("kerasmed"), _digest_source(PACKAGE))


def digest_step(step: Any) -> str:
    """Name the code behind a cached step: the version, its own file, and all that reads and processes images."""
    own = Path(inspect.getfile(_module_of(step)))
    sources = [_digest_source(path) for path in (own, PACKAGE / "data", PACKAGE / "imaging")]
    return digest(version("kerasmed"), sources)


def digest_code(code: Any) -> str:
    """Name a user's function by its body, the values that it closes over, and the user's modules that it can reach."""
    module = _module_of(code)
    # What can be imported is pickled by name alone, so its file counts too.
    modules = [module, *_users_modules(module)]
    files = {getattr(each, "__file__", None) for each in modules if each.__name__ != "__main__"}
    return digest(cloudpickle.dumps(code).hex(), digest_files(sorted(Path(file) for file in files if file)))[:12]


@cache  # the code that runs is the code as it was first read
def _digest_source(path: Path) -> str:
    return digest_files(sorted(path.rglob("*.py")) if path.is_dir() else [path])


def _module_of(code: Any) -> ModuleType:
    return inspect.getmodule(getattr(code, "func", code)) or sys.modules["__main__"]


def _users_modules(start: ModuleType) -> set[ModuleType]:
    """The modules that `start` imports, and so on, short of installed libraries."""
    found: set[ModuleType] = set()
    waiting = [start]
    while waiting:
        for value in list(vars(waiting.pop()).values()):
            is_code = inspect.ismodule(value) or inspect.isfunction(value) or inspect.isclass(value)
            module = inspect.getmodule(value) if is_code else None
            if module and module not in found and _is_users(module):
                found.add(module)
                waiting.append(module)
    return found


def _is_users(module: ModuleType) -> bool:
    path = Path(getattr(module, "__file__", None) or "")
    is_library = {"site-packages", "dist-packages"} & set(path.parts) or any(
        path.is_relative_to(folder) for folder in (PACKAGE, sysconfig.get_path("stdlib"))
    )
    return path.is_file() and not is_library
