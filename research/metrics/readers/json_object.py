"""Reads metrics from a JSON object: the last line of stdout, or a whole file."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from research._util.text import brief, printable
from research.limits import EXTRA_METRICS
from research.metrics.readings import Readings, Unreadable, exact_integers, finite, missing
from research.spec.hypothesis import HARNESS_METRICS


class _Ambiguous:
    """A marker for the value of a key that a JSON object gives twice, with different values."""


def _keyed(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        data[key] = _Ambiguous if key in data and data[key] != value else value
    return data


def parse(text: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_keyed)
    except (ValueError, RecursionError):
        return None


def whole_file(text: str, place: str) -> dict[str, Any]:
    if not isinstance(data := parse(text), dict):
        raise Unreadable(f"{place} is not a JSON object")
    return data


def last_line(stdout: str) -> dict[str, Any]:
    lines = [line.strip() for line in re.split(r"[\r\n]", stdout) if line.strip()]
    if not lines:
        raise Unreadable("stdout is empty")
    if isinstance(data := parse(lines[-1]), dict):
        return data
    hint = ""
    if any(isinstance(parse(line), dict) for line in lines[-50:]):
        hint = ". An earlier line is one: print it last, or send logs to stderr"
    elif lines[-1] == "}":
        hint = ". Print the object on one line"
    elif lines[-1].startswith("{'"):
        hint = ". Print it with json.dumps"
    raise Unreadable(f"the last line of stdout, {brief(lines[-1], 60)!r}, is not a JSON object{hint}")


def read(data: Mapping[str, Any], wanted: Sequence[str]) -> Readings:
    extras = [key for key, value in data.items() if key not in HARNESS_METRICS and finite(value) is not None]
    metrics = {brief(key): data[key] for key in extras[:EXTRA_METRICS]}
    cases, unreadable = {}, {}
    for name in wanted:
        value = data.get(name)
        if isinstance(value, dict):
            value = _keyed((printable(case), score) for case, score in value.items())
        if name not in data:
            unreadable[name] = missing(name, data)
        elif finite(value) is not None:
            metrics[name] = value
        elif _Ambiguous in (value.values() if isinstance(value, dict) else [value]):
            unreadable[name] = "its output gives it, or one of its cases, twice with different values"
        elif isinstance(value, dict) and value and None not in map(finite, value.values()):
            cases[name] = value
        else:
            kind = "a number for each case" if isinstance(value, dict) else "a finite number"
            unreadable[name] = f"its value is {_shown(value)}, not {kind}"
    by_case = {f"{name}/{case}": score for name, scores in cases.items() for case, score in scores.items()}
    return Readings(
        metrics=metrics, cases=cases, unreadable=unreadable, integers=exact_integers(metrics | by_case)
    )


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    return brief(json.dumps(value), 40)
