"""The units that programs print after a number, and how one converts to another.

A run's numbers are stored as they were printed. A number that had a unit is stored a second time, under a name
such as `latency [ms]`, so that the arms can be brought to one unit when they are compared.
"""

import re
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

_TIMES = {
    Fraction(1, 10**12): "ps",
    Fraction(1, 10**9): "ns nsec nanosecond",
    Fraction(1, 10**6): "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s usec microsecond",
    Fraction(1, 10**3): "ms msec millisecond",
    Fraction(1): "s sec second",
    Fraction(60): "m min minute",
    Fraction(3600): "h hr hour",
}
SECONDS = {
    spelling: size
    for size, names in _TIMES.items()
    for name in names.split()
    for spelling in ([name, name + "s"] if len(name) > 2 else [name])
}
_BYTES = {"B": 1, "byte": 1, "bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
_PREFIXES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_UNCLEAR_BYTES = re.compile(r"[kmgt]b|[kmgt]bytes?", re.IGNORECASE)
"""The units that programs scale by either 1000 or 1024. None of them converts to another."""
_COUNTED = re.compile(r"([kKMGT]?)(|bps|bits?|Hz|cycles|elem|ops?|req|it|tok|tokens|(?i:flops?))")


class _Size(NamedTuple):
    factor: Fraction
    of: str
    per: str = ""


def _simple(unit: str) -> _Size | None:
    if (spelling := unit.lower() if len(unit) > 2 else unit) in SECONDS:
        return _Size(SECONDS[spelling], "s")
    if unit in _BYTES:
        return _Size(Fraction(_BYTES[unit]), "B")
    if unit == "%":
        return _Size(Fraction(1, 100), "")
    if _UNCLEAR_BYTES.fullmatch(unit):
        return _Size(Fraction(1), unit)
    counted = _COUNTED.fullmatch(unit)
    return _Size(Fraction(_PREFIXES[counted[1]]), counted[2]) if counted else None


def _size(unit: str) -> _Size:
    top, bottom = (_simple(part) or _Size(Fraction(1), part) for part in unit.partition("/")[::2])
    return _Size(top.factor / bottom.factor, top.of, bottom.of)


def is_unit(word: str) -> bool:
    """True if a word that follows a number is its unit, and not just the next word."""
    return bool(word) and any(part and _simple(part) for part in word.split("/", 1))


def convert(value: float, unit: str, target: str) -> float | None:
    """Return the value in the target unit, or `None` if the two do not convert. No unit is the empty string."""
    if unit == target:
        return value
    have, want = _size(unit), _size(target)
    if (have.of, have.per) == (want.of, want.per):
        return float(Fraction(str(value)) * have.factor / want.factor)
    if (have.of, have.per) == (want.per, want.of) and value:  # A progress bar goes from it/s to s/it.
        return float(1 / (Fraction(str(value)) * have.factor * want.factor))
    return None


def smallest(units: Iterable[str]) -> str:
    """Return the smallest of the units that measure the same quantity as the first."""
    sizes = {unit: _size(unit) for unit in dict.fromkeys(units)}
    kind = next(iter(sizes.values()), _size(""))[1:]
    return min((u for u in sizes if sizes[u][1:] == kind), key=lambda unit: sizes[unit].factor, default="")


def labelled(metric: str, unit: str) -> str:
    return f"{metric} [{unit}]"


def unit_of(metric: str, names: Iterable[str]) -> str:
    """Return the unit that `labelled` gave the metric among these names."""
    start = f"{metric} ["
    return next((name[len(start) : -1] for name in names if name.startswith(start)), "")
