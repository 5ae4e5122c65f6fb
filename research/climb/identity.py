"""What tells one scorer from another, so that a search is not continued with scores that an older one gave."""

import inspect
from contextlib import suppress
from pathlib import Path
from types import CodeType

_MOST_TEXT = 10_000


def identity(value: object, seen: set[int] | None = None) -> object:
    """A function's source, and the constants and functions of its own file that it uses, as far as they can be told."""
    seen = set() if seen is None else seen
    if isinstance(value, int | float | str | Path):
        return repr(value)[:_MOST_TEXT]
    if not callable(value) or id(value) in seen:
        return None
    seen.add(id(value))
    function = getattr(value, "func", value)
    used = [*getattr(value, "args", ()), *getattr(value, "keywords", {}).values()]
    if not inspect.isfunction(function):
        return [type(function).__qualname__, _source(function), [identity(each, seen) for each in used]]
    code = function.__code__
    used += [*(function.__defaults__ or ()), *(function.__globals__.get(name) for name in _names(code))]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is not assigned yet.
            used.append(cell.cell_contents)
    own = [
        each for each in used if not callable(each) or getattr(each, "__module__", "") == function.__module__
    ]
    constants = [repr(each) for each in code.co_consts if isinstance(each, int | float | str)]
    return [_source(function) or [code.co_code.hex(), constants], [identity(each, seen) for each in own]]


def _source(function: object) -> str | None:
    with suppress(TypeError, OSError):
        return inspect.getsource(
            function if inspect.isroutine(function) or inspect.isclass(function) else type(function)
        )
    return None


def _names(code: CodeType) -> list[str]:
    inner = (
        name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)
    )
    return [*code.co_names, *inner]
