"""The result of reading a run's metrics, and the checks that all readers share."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeAlias

from research._util.base_model import Frozen
from research._util.text import brief, some
from research.limits import MAGNITUDE

Benchmarks: TypeAlias = list[tuple[str, Mapping[str, Any]]]
"""The name and the statistics of each benchmark that a tool ran."""


class Unreadable(Exception):
    """The output gives no value that is safe to take. The message completes "printed no metric x: …"."""


class Readings(Frozen):
    """The numbers in a run's output."""

    metrics: dict[str, float] = {}
    cases: dict[str, dict[str, float]] = {}
    """The scores, by metric and then by case."""
    benchmarks: dict[str, dict[str, float]] = {}
    """The values, by benchmark and then by metric."""
    unreadable: dict[str, str] = {}
    """The reason for each wanted metric that has no value."""
    integers: dict[str, str] = {}
    """The digits of each whole number that is too large for a float to hold exactly."""


def finite(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < MAGNITUDE else None  # NaN fails too.


def exact_integers(values: Mapping[str, Any]) -> dict[str, str]:
    """Return the digits of the whole numbers that a float would round."""
    return {name: str(value) for name, value in values.items() if float(value) != value}


def missing(name: str, present: Iterable[str]) -> str:
    names = [key for key in list(present)[:1000] if len(key) < 200]
    near = get_close_matches(name, names, n=1)
    if near:
        return f"did you mean {brief(near[0])!r}?"
    return f"its output has only {some(names, 5) or 'an empty object'}"
