"""Finds the differences between two sealed records."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from research._util.text import brief


class Difference(NamedTuple):
    path: str
    """The keys that lead to the value, joined by dots."""
    old: Any
    new: Any

    def __str__(self) -> str:
        if self.old is None or self.new is None:
            value = self.new if self.old is None else self.old
            shown = "" if isinstance(value, Mapping) else f" ({_shown(value)})"
            return f"{brief(self.path)} is {'new' if self.old is None else 'gone'}{shown}"
        return f"{brief(self.path)} was {_shown(self.old)} and is {_shown(self.new)}"


def _shown(value: Any) -> str:
    is_hash = isinstance(value, str) and len(value.rpartition(":")[2]) == 64 and " " not in value
    return value[:-52] if is_hash else brief(json.dumps(value, ensure_ascii=False), 60)


def between(old: Any, new: Any, path: tuple[str, ...] = ()) -> list[Difference]:
    """Return the differences between two JSON values. A missing key equals `None`."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return [each for key in {**old, **new} for each in between(old.get(key), new.get(key), (*path, key))]
    return [] if old == new else [Difference(".".join(path), old, new)]
