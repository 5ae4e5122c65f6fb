"""Parameters that a program declares, by a comment after the line that sets each:

STEP = 0.1  # tune: {"min": 0.001, "max": 1, "log": true}
"""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from research.spec import space
from research.spec.hypothesis import Dimension, Range
from research.workspace.layers import File

Value: TypeAlias = int | float | str | bool
_LINE = re.compile(
    rb"""(?m)^(?P<head>[^\n=#]{0,200}?\b(?P<name>[A-Za-z_]\w*)(?:[ \t]*:[^\n=#]{1,60})?[ \t]*=[ \t]*)"""
    rb"""(?P<value>[-+\w.]{1,40}|"(?:[^"\\\n]|\\.){0,200}"|'(?:[^'\\\n]|\\.){0,200}')"""
    rb"""(?P<tail>[ \t]*[;,]?[ \t]*(?:\#|//)[ \t]*(?i:tune):[ \t]*(?P<space>[^\r\n]{1,2000}))"""
)


@dataclass(frozen=True)
class Parameter:
    value: Value
    """The value that the program has now."""
    choices: tuple[Value, ...] = ()
    range: Range | None = None

    def at(self, share: float) -> Value:
        """Return the value this far through its space, from 0 up to 1."""
        if self.range is None:
            return self.choices[int(share * len(self.choices))]
        number: Value = json.loads(space.quantile(Dimension(range=self.range), share))
        return number


def _literal(text: bytes) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text.decode())


def _parameter(match: re.Match[bytes]) -> Parameter | None:
    """Return the declared parameter, or `None` if the declaration cannot be read and so is just a comment."""
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError, OverflowError, TypeError):
        value, declared = _literal(match["value"]), _literal(match["space"].strip())
        json.dumps(declared, allow_nan=False)
        if isinstance(value, Value) and isinstance(declared, dict):
            if isinstance(value, float):  # 0.5 between 0 and 1 is no choice of two whole numbers.
                declared = {key: float(v) if type(v) is int else v for key, v in declared.items()}
            return Parameter(value, range=Range.model_validate(declared))
        if isinstance(value, Value) and isinstance(declared, list) and declared:
            return Parameter(value, tuple(declared)) if all(isinstance(v, Value) for v in declared) else None
    return None


def _named(files: Mapping[str, File | None]) -> dict[str, tuple[str, re.Match[bytes], Parameter]]:
    named: dict[str, tuple[str, re.Match[bytes], Parameter]] = {}
    for path, file in sorted(files.items()):
        if file is None or file.kind == "link" or b"tune:" not in file.content.lower():
            continue
        for match in _LINE.finditer(file.content):
            if parameter := _parameter(match):
                name = match["name"].decode()
                named[f"{name}#{len(named)}" if name in named else name] = path, match, parameter
    return named


def declared(files: Mapping[str, File | None]) -> dict[str, Parameter]:
    return {name: parameter for name, (_, _, parameter) in _named(files).items()}


def with_values(files: Mapping[str, File | None], values: Mapping[str, Value]) -> dict[str, File | None]:
    changed = dict(files)
    for name, (path, match, _) in reversed(_named(files).items()):
        if name in values and (file := changed[path]):
            is_python = path.endswith(".py") and isinstance(values[name], bool)
            text = repr(values[name]) if is_python else json.dumps(values[name], ensure_ascii=False)
            start, end = match.span("value")
            written = text.encode(errors="backslashreplace")
            changed[path] = File(file.kind, file.content[:start] + written + file.content[end:])
    return changed
