"""Finding a run's metrics in what it printed or wrote. All of this is the candidate's text, so none is trusted."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from research.limits import EXTRA_METRICS, MAGNITUDE
from research.runs.model import Readings
from research.spec.hypothesis import HARNESS_METRICS, Scenario
from research.text import brief, printable, some

COST = "cost_usd"
_COST_TAIL = 2**20
_CRITERION_LINE = re.compile(
    r"^(\S.*?)\s+time:\s+\[\S+ \S+ ([\d.]+) (ps|ns|[uµμ]s|ms|s) \S+ \S+\]", re.MULTILINE
)
_CRITERION_UNITS = {"ps": 1e-12, "ns": 1e-9, "ms": 1e-3, "s": 1.0}


class _Unreadable(Exception):
    """The output as a whole holds no metrics. The message completes "printed no metric x: …"."""


def read(
    scenario: Scenario, wanted: Sequence[str], *, stdout: str, stderr: str, file: str | None
) -> Readings:
    """`file` is the content of the scenario's metrics file, if it has one and the run wrote it."""
    wanted = [name for name in wanted if name not in HARNESS_METRICS]
    source = scenario.metrics_from
    try:
        if scenario.metrics_file and file is None:
            raise _Unreadable(f"it did not write {scenario.metrics_file}")
        text = stdout if file is None else file
        if source is None:
            return _from_object(_last_line(stdout), wanted)
        if source.format == "json":
            return _from_object(_object(text, str(scenario.metrics_file)), wanted)
        if source.format == "regex":
            return _from_patterns(source.regex, [text] if file is not None else [stdout, stderr], wanted)
        return _from_benchmarks(_BENCHMARK_READERS[source.format], text, source.format, wanted)
    except _Unreadable as error:
        return Readings(unreadable=dict.fromkeys(wanted, str(error)))


def cost(scenario: Scenario, found: Readings, stdout: bytes) -> float | None:
    """`cost_usd` counts whether or not it is one of the metrics, and also when the run then fails."""
    value = sum(found.cases[COST].values()) if COST in found.cases else found.metrics.get(COST)
    patterns = [p for p in (scenario.metrics_from.regex if scenario.metrics_from else ()) if f"<{COST}>" in p]
    if value is None and (patterns or COST.encode() in stdout[-_COST_TAIL:]):
        tail = stdout[-_COST_TAIL:].decode(errors="replace")
        with suppress(_Unreadable):
            own = (
                _from_patterns(patterns, [tail], [COST])
                if patterns
                else _from_object(_last_line(tail), [COST])
            )
            value = sum(own.cases[COST].values()) if own.cases else own.metrics.get(COST)
    return value if value is not None and 0 <= value < 1e9 else None


def _number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < MAGNITUDE else None  # NaN fails too.


def _parse(text: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None


def _object(text: str, place: str) -> dict[str, Any]:
    if not isinstance(data := _parse(text), dict):
        raise _Unreadable(f"{place} is not a JSON object")
    return data


def _last_line(stdout: str) -> dict[str, Any]:
    lines = [line.strip() for line in re.split(r"[\r\n]", stdout) if line.strip()]
    if not lines:
        raise _Unreadable("stdout is empty")
    if isinstance(data := _parse(lines[-1]), dict):
        return data
    hint = ""
    if any(isinstance(_parse(line), dict) for line in lines[-50:]):
        hint = ". An earlier line is one: print it last, or send logs to stderr"
    elif lines[-1] == "}":
        hint = ". Print the object on one line"
    elif lines[-1].startswith("{'"):
        hint = ". Print it with json.dumps"
    raise _Unreadable(f"the last line of stdout, {brief(lines[-1], 60)!r}, is not a JSON object{hint}")


def _missing(name: str, present: Iterable[str]) -> str:
    names = [key for key in list(present)[:1000] if len(key) < 200]
    near = get_close_matches(name, names, n=1)
    return (
        f"did you mean {brief(near[0])!r}?"
        if near
        else f"its output has only {some(names, 5) or 'an empty object'}"
    )


def _from_object(data: Mapping[str, Any], wanted: Sequence[str]) -> Readings:
    extras = [key for key, value in data.items() if key not in HARNESS_METRICS and _number(value) is not None]
    metrics = {brief(key): float(data[key]) for key in extras[:EXTRA_METRICS]}
    cases, unreadable = {}, {}
    for name in wanted:
        value = data.get(name)
        if name not in data:
            unreadable[name] = _missing(name, data)
        elif (number := _number(value)) is not None:
            metrics[name] = number
        elif isinstance(value, dict) and value and None not in map(_number, value.values()):
            cases[name] = {printable(case): float(score) for case, score in value.items()}
        else:
            kind = "a number for each case" if isinstance(value, dict) else "a finite number"
            unreadable[name] = f"its value is {_shown(value)}, not {kind}"
    return Readings(metrics=metrics, cases=cases, unreadable=unreadable)


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    return brief(json.dumps(value), 40)


def _from_patterns(patterns: Sequence[str], texts: Sequence[str], wanted: Sequence[str]) -> Readings:
    """The last match counts, as the last line does. A group without a name is the only metric."""
    found: dict[str, str] = {}
    for text in map(printable, reversed(texts)):
        for pattern in patterns:
            for match in re.finditer(pattern, text, re.MULTILINE):
                groups = match.groupdict() or dict.fromkeys(wanted, match[1])
                found.update((name, value) for name, value in groups.items() if value is not None)
    metrics, unreadable = {}, {}
    for name in wanted:
        try:
            number = _number(float(found[name]))
        except (KeyError, ValueError):
            number = None
        if number is not None:
            metrics[name] = number
        elif name in found:
            unreadable[name] = f"the pattern matched {brief(found[name], 40)!r}, which is not a finite number"
        else:
            unreadable[name] = "no pattern in metricsFrom matches it"
    return Readings(metrics=metrics, unreadable=unreadable)


Benchmarks = list[tuple[str, Mapping[str, Any]]]


def _pytest_benchmark(text: str) -> Benchmarks:
    rows = _parse(text)["benchmarks"]
    return [(row["fullname"], {**row["stats"], "time": row["stats"]["median"]}) for row in rows]


def _hyperfine(text: str) -> Benchmarks:
    rows = _parse(text)["results"]
    if failed := [row["command"] for row in rows if any(code != 0 for code in row.get("exit_codes", ()))]:
        raise _Unreadable(f"hyperfine's command {brief(failed[0], 60)!r} failed")
    return [(row["command"], {**row, "time": row["median"]}) for row in rows]


def _criterion(text: str) -> Benchmarks:
    # A long name stands on a line of its own, above its times.
    lines = [line for line in printable(text).split("\n") if len(line) < 1000]
    joined = (
        before + line if line.startswith(" ") else line
        for before, line in zip(["", *lines], lines, strict=False)
        if "time:" in line
    )
    matches = filter(None, map(_CRITERION_LINE.match, joined))
    return [(m[1], {"time": float(m[2]) * _CRITERION_UNITS.get(m[3], 1e-6)}) for m in matches]


_BENCHMARK_READERS = {"pytest-benchmark": _pytest_benchmark, "hyperfine": _hyperfine, "criterion": _criterion}


def _from_benchmarks(
    reader: Callable[[str], Benchmarks], text: str, tool: str, wanted: Sequence[str]
) -> Readings:
    try:
        rows = [(printable(name), values) for name, values in reader(text)]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise _Unreadable(f"its output is not in {tool}'s format") from None
    if not rows:
        raise _Unreadable(f"{tool} ran no benchmark")
    if len(dict(rows)) < len(rows):
        raise _Unreadable("two benchmarks have one name")
    numbers = {
        name: {k: n for k, v in values.items() if (n := _number(v)) is not None} for name, values in rows
    }
    unreadable = {m: _missing(m, values) for m in wanted for values in numbers.values() if m not in values}
    kept = {name: {m: values[m] for m in wanted if m in values} for name, values in numbers.items()}
    return Readings(benchmarks=kept, unreadable=unreadable)
