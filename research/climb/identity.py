"""What tells one scorer from another, so that a search is not continued with scores that an older one gave."""

import hashlib
import inspect
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from types import CodeType
from typing import Any, cast

from research._util.base_model import digest


def identity(value: object, seen: set[int] | None = None) -> object:
    """Describe a function by its source, and by the values and the user's own functions that it uses."""
    seen = set() if seen is None else seen
    if value is None or isinstance(value, int | float | complex | str | bytes | Path | range | Enum):
        return repr(value)
    if id(value) in seen or inspect.ismodule(value):
        return None
    seen.add(id(value))
    if isinstance(value, Mapping):
        return [[identity(key, seen), identity(each, seen)] for key, each in value.items()]
    if isinstance(value, list | tuple):
        return [identity(each, seen) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(digest(identity(each, set(seen))) for each in value)
    if not callable(value):
        with suppress(TypeError, ValueError):  # An array has a buffer.
            return hashlib.sha256(memoryview(cast(Any, value)).tobytes()).hexdigest()
        return identity(getattr(value, "__dict__", None), seen) if _is_own(type(value)) else None
    function = getattr(value, "func", value)
    used = [*getattr(value, "args", ()), *getattr(value, "keywords", {}).values()]
    if inspect.ismethod(function):
        used += [function.__self__, function.__func__]
    elif not (inspect.isroutine(function) or inspect.isclass(function)):
        used.append(getattr(function, "__dict__", None))
    if not inspect.isfunction(function):
        return [type(function).__qualname__, _source(function), [identity(each, seen) for each in used]]
    code = function.__code__
    used += [
        *(function.__defaults__ or ()),
        function.__kwdefaults__,
        *(function.__globals__.get(name) for name in _names(code)),
    ]
    modules = [each for each in used if inspect.ismodule(each) and _is_own(each)]
    used += [vars(module).get(name) for module in modules for name in _names(code)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is not assigned yet.
            used.append(cell.cell_contents)
    own = [
        each
        for each in used
        if not callable(each) or getattr(each, "__module__", "") == function.__module__ or _is_own(each)
    ]
    constants = [repr(each) for each in code.co_consts if isinstance(each, int | float | str)]
    return [_source(function) or [code.co_code.hex(), constants], [identity(each, seen) for each in own]]


def _is_own(value: Any) -> bool:
    """True if the value is defined in a file of the user's, and not in Python or an installed package."""
    try:
        file = Path(inspect.getfile(value))
    except (TypeError, OSError):
        return False
    return "site-packages" not in file.parts and not file.is_relative_to(sysconfig.get_path("stdlib"))


def _source(function: object) -> str | None:
    with suppress(TypeError, OSError):
        has_source = inspect.isroutine(function) or inspect.isclass(function)
        return inspect.getsource(cast(Any, function) if has_source else type(function))
    return None


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
