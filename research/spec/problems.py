"""Parser and validation errors, in words that name the place and the fix."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from research import limits
from research._util.text import brief
from research.errors import MalformedInput, ResearchError

_MESSAGES = {
    "missing": "is missing",
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "tuple_type": "must be an array",
    "too_short": "must not be empty",
    "string_type": "must be text",
    "extra_forbidden": "is given in two spellings; keep one",
}
_SHOWN = 5
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOO_MANY_VALUES = re.compile(rf'(?:(?:[^",\[{{]++|{_STRING})*+[,\[{{]){{{limits.JSON_VALUES}}}+')
_TOO_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+(?:[\w-]++|{_STRING}|'[^']*+')[ \t]*+){{{limits.NESTING}}}")


class _Repeated:
    """A marker for the value of a key that is given twice, so that only its own entry fails validation."""


def _keep_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        result.update((key, _Repeated()) for key, n in Counter(key for key, _ in pairs).items() if n > 1)
    return result


def read_text(path: Path, most: int = limits.QUEUE_BYTES) -> str:
    try:
        if path.stat().st_size > most:
            raise MalformedInput(f"{path} is over {most // limits.MIB} MiB. Split it.")
        return path.read_bytes().decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise MalformedInput(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise ResearchError(f"Cannot read {path}: {error.strerror}.") from None


def load_toml(text: str) -> dict[str, Any]:
    """Parse TOML, raising only `ValueError`. Long dotted keys are refused, since they take quadratic time."""
    if _TOO_DEEP_KEY.search(text):
        raise ValueError(f"a key nests too deeply, over {limits.NESTING} levels")
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("it nests too deeply") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return load_toml(text)
    except ValueError as error:
        raise MalformedInput(f"{path} is not valid TOML: {error}.") from None


def parse_json(text: str, path: Path) -> Any:
    if len(text) > limits.JSON_VALUES and _TOO_MANY_VALUES.match(text):
        raise MalformedInput(f"{path} has over {limits.JSON_VALUES:,} values. Split it.")
    try:
        return json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_keep_repeats)
    except json.JSONDecodeError as error:
        raise MalformedInput(f"{path}, {_explain_json(error)}.") from None
    except (RecursionError, ValueError):
        raise MalformedInput(f"{path} nests too deeply or holds too long a number. Simplify it.") from None


def _explain_json(error: json.JSONDecodeError) -> str:
    before, here = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 1]
    cause = f"not valid JSON ({error.msg.removesuffix(' at').lower()})"
    if not error.doc.strip():
        cause = "the file is empty. Write [] for an empty queue"
    elif before.endswith(",") and here in ("]", "}"):
        error = json.JSONDecodeError("", error.doc, len(before) - 1)
        cause = "a trailing comma. Remove it"
    elif "trailing comma" in error.msg:
        cause = "a trailing comma. Remove it"
    elif here == "`":
        cause = "a Markdown code fence. Remove it"
    elif here in ("/", "#"):
        cause = "a comment. JSON has none, so remove it"
    elif here and here in "'“”‘’":  # noqa: RUF001
        cause = f'{here} is no JSON quote. Use "'
    elif error.msg == "Extra data":
        cause = "more follows the first value. Put all entries in one array, with commas between them"
    return f"line {error.lineno}, column {error.colno}: {cause}"


def explain(error: ValidationError) -> str:
    """Describe a validation error, as in `scenarios[0].command: must be an array`."""
    details = error.errors(include_url=False)
    # A list whose only item is wrong is also reported as empty, which would mislead.
    causes = [d for d in details if d["type"] != "too_short" or not d["input"] or len(details) == 1]
    more = f"; and {len(causes) - _SHOWN} more" if len(causes) > _SHOWN else ""
    return "; ".join(_explain_one(detail) for detail in causes[:_SHOWN]) + more


@contextmanager
def explaining(kind: type[ResearchError], before: str = "", after: str = "") -> Iterator[None]:
    """Raise a validation error as this kind of error, with its description between these texts."""
    try:
        yield
    except ValidationError as error:
        raise kind(f"{before}{explain(error)}{after}") from None


def _explain_one(detail: ErrorDetails) -> str:
    steps = (step for step in detail["loc"] if step != "[key]")
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    value = detail["input"]
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    message = _MESSAGES.get(detail["type"], message.replace("String should", "must"))
    if isinstance(value, _Repeated):
        message = "is given twice; keep one"
    elif detail["type"] != "value_error" and isinstance(value, str | int | float | None):
        message += f" (got {brief(json.dumps(value, ensure_ascii=False), 60)})"
    return f"{brief(place)}: {message}" if place else message
