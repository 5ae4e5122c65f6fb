"""Loads the user's own Python objects, by `module:attribute` or `file.py:attribute`. They run on the host."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from research._util.base_model import digest
from research.errors import ResearchError, UsageError

_NAMES: dict[str, str] = {}
"""The name that the user gave for each loaded file, by its path."""


def is_reference(text: str, root: Path) -> bool:
    """True if the text refers to a Python object, and is not a model's name such as `llama3:latest`."""
    module, _, attribute = text.rpartition(":")
    if not attribute.isidentifier() or not module:
        return False
    top = module.partition(".")[0]
    is_known = module.endswith(".py") or top in sys.modules
    return is_known or bool(PathFinder.find_spec(top, [str(root), *sys.path]))


def module_at(name: str, root: Path) -> ModuleType:
    """Import a module or a file. As when Python runs a script, the file's folder joins `sys.path`."""
    files = (p.resolve() for p in (Path(name), root / name) if name.endswith(".py") and p.is_file())
    path = next(files, None)
    if name.endswith(".py") and path is None:
        raise UsageError(f"There is no file {name}.")
    if (folder := str(path.parent if path else root)) not in sys.path:
        sys.path.append(folder)
    try:
        if path is None:
            module = import_module(name)
            _NAMES[str(getattr(module, "__file__", None))] = name
            return module
        _NAMES[str(path)] = name
        key = f"_research_{digest([str(path), path.stat().st_mtime_ns])[:12]}"
        if key not in sys.modules and (spec := spec_from_file_location(key, path)) and spec.loader:
            module = sys.modules[key] = module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[key]
                raise
        return sys.modules[key]
    except ResearchError:
        raise
    except Exception as error:  # noqa: BLE001  It is the user's code.
        raise UsageError(f"Cannot load {_place(error) or name}: {type(error).__name__}: {error}") from None


def _place(error: Exception) -> str | None:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in _NAMES]
    return f"{_NAMES[frames[-1].filename]}, line {frames[-1].lineno}" if frames else None


@contextmanager
def placing_errors() -> Iterator[None]:
    """Report an error in a user's file by its line, instead of by a traceback through Prefect."""
    try:
        yield
    except Exception as error:
        if (place := _place(error)) is None:
            raise
        if isinstance(error, ResearchError):
            error.args = (f"{place}: {error}",)
            raise
        raise ResearchError(f"{place}: {type(error).__name__}: {error}") from error


def load(reference: str, root: Path, kind: type | None = None) -> Any:
    """Return the named object or, if the reference has no attribute, the module's one instance of `kind`."""
    name, _, attribute = reference.rpartition(":") if ":" in reference else (reference, "", "")
    module = module_at(name, root)
    if attribute and not hasattr(module, attribute):
        raise UsageError(f"{name} has no {attribute!r}.")
    found = [getattr(module, attribute)] if attribute else list(vars(module).values())
    fitting = {id(value): value for value in found if kind is None or isinstance(value, kind)}
    if len(fitting) != 1:
        what = kind.__name__ if kind else "object"
        raise UsageError(f"{reference} holds {len(fitting)} of the kind {what}. Name one, as in {name}:NAME.")
    return fitting.popitem()[1]
