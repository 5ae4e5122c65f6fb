"""A reader of JSON lines that another program wrote, in which any line or field may be of the wrong kind."""

import json
from collections.abc import Iterator
from typing import Any, TypeAlias

Event: TypeAlias = dict[str, Any]
_DEPTH = 50
"""The depth below which values become text, since Pydantic refuses JSON past 200 levels."""


def events(stream: bytes) -> Iterator[Event]:
    for line in stream.split(b"\n"):
        try:
            decoded = line.decode("utf-8-sig", errors="replace")
            value = _storable(json.loads(decoded, parse_constant=str), _DEPTH)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict) and isinstance(value.get("type"), str):
            yield value


def _storable(value: object, depth: int) -> object:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JavaScript cuts text in the middle of an emoji.
    if isinstance(value, dict | list) and not depth:
        return json.dumps(value)
    if isinstance(value, dict):
        return {_storable(key, depth): _storable(item, depth - 1) for key, item in value.items()}
    return [_storable(item, depth - 1) for item in value] if isinstance(value, list) else value


def table(value: object) -> Event:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: object) -> str:
    """Return a string as it is, or the text in a list of parts."""
    if isinstance(value, list):
        return "\n".join(filter(None, (text(table(part).get("text", part)) for part in value)))
    return value if isinstance(value, str) else ""


def amount(value: object) -> float | None:
    """Return a plausible number of tokens or dollars, or None. A negative one would pay into the ledger."""
    return value if isinstance(value, int | float) and type(value) is not bool and 0 <= value < 1e12 else None


def counts(source: object, *names: str) -> list[int] | None:
    """Return the named counts, or None if one of the first two is missing. The others default to 0."""
    found = [amount(table(source).get(name)) for name in names]
    return None if None in found[:2] else [int(number or 0) for number in found]


def is_transient(status: float) -> bool:
    return status in (408, 429) or status >= 500
