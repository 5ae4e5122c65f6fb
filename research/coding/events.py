"""Reading JSON lines that another program wrote, in which any line or field may be of the wrong kind."""

import json
from collections.abc import Iterator
from typing import Any, TypeAlias

Event: TypeAlias = dict[str, Any]
_DEPTH = 50
"""What lies deeper becomes text, since Pydantic refuses JSON past 200 levels."""


def events(stream: bytes) -> Iterator[Event]:
    for line in stream.split(b"\n"):
        try:
            value = _storable(
                json.loads(line.decode("utf-8-sig", errors="replace"), parse_constant=str), _DEPTH
            )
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
    """A string, or the text in a list of parts."""
    if isinstance(value, list):
        return "\n".join(filter(None, (text(table(part).get("text", part)) for part in value)))
    return value if isinstance(value, str) else ""


def amount(value: object) -> float | None:
    """Tokens or dollars. A negative figure would pay into the ledger."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if isinstance(value, int | float) and is_number and 0 <= value < 1e12 else None


def counts(source: object, *names: str) -> list[int] | None:
    """The first two must be there, and the others are 0 if they are not."""
    found = [amount(table(source).get(name)) for name in names]
    return None if None in found[:2] else [int(number or 0) for number in found]


def is_transient(status: float) -> bool:
    return status in (408, 429) or status >= 500
