"""What a Python expression stands for, as far as that is known without running it."""

import ast
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from research.bench.audit.scan import UNKNOWN, Scan


@dataclass(frozen=True)
class Named:
    """Something that was imported or is built in, such as `requests.Session().get`."""

    name: str
    about: str = UNKNOWN
    """The path or URL that its object was made with."""


@dataclass(frozen=True, eq=False)
class PythonFunction:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Any
    is_method: bool = False


Value: TypeAlias = "str | tuple[Value, ...] | Named | PythonFunction"
_STANDS_FOR_ITS_TEXT = re.compile(r"pathlib\.\w+\(\)|.*\.(Request|URL)\(\)")


def as_text(value: Value) -> str:
    if isinstance(value, Named):
        if value.name == "sys.executable":
            return "python"
        return value.about if _STANDS_FOR_ITS_TEXT.fullmatch(value.name) else UNKNOWN
    return value if isinstance(value, str) else UNKNOWN


def as_words(value: Value) -> list[str]:
    return [as_text(item) for item in value] if isinstance(value, tuple) else [as_text(value)]


def shallow(item: Value) -> Value:
    """Limit a list to two levels, since `a = [a, a]` would otherwise double the work with each line."""
    return tuple(UNKNOWN if isinstance(v, tuple) else v for v in item) if isinstance(item, tuple) else item


def combined(scan: Scan, left: Value, operator: ast.operator, right: Value) -> Value:
    if isinstance(operator, ast.Add) and (isinstance(left, tuple) or isinstance(right, tuple)):
        sides = [side if isinstance(side, tuple) else (UNKNOWN,) for side in (left, right)]
        items = (*sides[0], *sides[1])
        scan.spend(len(items))
        return items
    first = as_text(left)
    if isinstance(operator, ast.Add):
        text = first + as_text(right)
    elif isinstance(operator, ast.Div) and isinstance(right, str) and re.search("[a-z]", right[:255]):
        return Named("pathlib.Path()", f"{first}/{right}"[-4096:])
    elif isinstance(operator, ast.Mod):
        given = iter(as_words(right))
        text = re.sub(r"%(\(\w+\))?[-\d.]*[a-z]", lambda _: next(given, UNKNOWN), first)
    else:
        return UNKNOWN
    scan.spend(len(text))
    return text if text.strip(UNKNOWN) else UNKNOWN


def method(scan: Scan, text: str, name: str, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
    """Return the result of calling a string's method."""
    texts = [as_text(value) for value in given]
    scan.spend(len(text))
    match name, texts:
        case "strip" | "lstrip" | "rstrip", [] | [_]:
            return str(getattr(text, name)(*texts))
        case "encode" | "decode", _:
            return text
        case "split", []:
            return tuple(text.split())
        case "split", [separator] if separator:
            return tuple(text.split(separator))
        case "join", [_]:
            items = as_words(given[0])
            scan.spend(sum(map(len, items)) + len(text) * len(items))
            return text.join(items)
        case "replace", [old, new] if old:
            scan.spend(len(new) * text.count(old))
            return text.replace(old, new)
        case "format", _:
            following = iter(texts)
            fields = {str(n): t for n, t in enumerate(texts)} | {key: as_text(v) for key, v in named.items()}
            scan.spend(text.count("{") * max(map(len, fields.values()), default=0))
            return re.sub(
                r"\{(\w*)(?:[!:.\[][^{}]*)?\}",
                lambda m: fields.get(m[1], UNKNOWN) if m[1] else next(following, UNKNOWN),
                text,
            )
    return UNKNOWN


def shell_words(line: str) -> Value:
    try:
        return tuple(shlex.split(line))
    except ValueError:
        return UNKNOWN
