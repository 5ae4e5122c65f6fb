"""Finding a run's metrics in what it printed or wrote. All of this is the candidate's text, so none is trusted."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from research._util.text import brief, printable, some
from research.limits import EXTRA_METRICS, KEPT_OUTPUT_BYTES, MAGNITUDE
from research.metrics import patterns, units
from research.metrics.readings import Readings
from research.spec.hypothesis import HARNESS_METRICS, Scenario

COST = "cost_usd"
_COST_TAIL = 2**20
_CRITERION_TIMES = re.compile(r"(?:^|\s)time:\s+\[([^\]]{0,200})\]")
_BENCHER_NAME = re.compile(r"test (.+?) \.\.\. ")
_BENCHER_TIME = re.compile(r"(?:^|\s)bench:\s+(\S+) (\S+)/iter")


class _Unreadable(Exception):
    """The output as a whole holds no metrics. The message completes "printed no metric x: …"."""


class _RepeatedMetrics:
    """Stands for the value of a key that a JSON object gives twice, with different values."""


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
        if file is None and len(stdout.encode(errors="replace")) >= KEPT_OUTPUT_BYTES:
            raise _Unreadable("stdout is so long that its first benchmarks may be lost. Send logs to stderr")
        return _from_benchmarks(_BENCHMARK_READERS[source.format], text, source.format, wanted)
    except _Unreadable as error:
        return Readings(unreadable=dict.fromkeys(wanted, str(error)))


def cost(scenario: Scenario, found: Readings, stdout: bytes) -> float | None:
    """`cost_usd` counts whether or not it is one of the metrics, and also when the run then fails."""
    value = sum(found.cases[COST].values()) if COST in found.cases else found.metrics.get(COST)
    regex = [p for p in (scenario.metrics_from.regex if scenario.metrics_from else ()) if f"<{COST}>" in p]
    if value is None and (regex or COST.encode() in stdout[-_COST_TAIL:]):
        tail = stdout[-_COST_TAIL:].decode(errors="replace")
        with suppress(_Unreadable, patterns.Misread):
            if regex:  # Money was spent even if the pattern is too loose for a metric.
                matches, group = _matches(regex, [printable(tail)], COST)
                value = _number(patterns.quantity(matches[-1], group).value)
            else:
                own = _from_object(_last_line(tail), [COST])
                value = sum(own.cases[COST].values()) if own.cases else own.metrics.get(COST)
    return value if value is not None and 0 <= value < 1e9 else None


def _number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < MAGNITUDE else None  # NaN fails too.


def _integers(values: Mapping[str, Any]) -> dict[str, str]:
    """The digits of the whole numbers that a float would round."""
    return {name: str(value) for name, value in values.items() if float(value) != value}


def _keyed(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        data[key] = _RepeatedMetrics if key in data and data[key] != value else value
    return data


def _parse(text: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_keyed)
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
    metrics = {brief(key): data[key] for key in extras[:EXTRA_METRICS]}
    cases, unreadable = {}, {}
    for name in wanted:
        value = data.get(name)
        if isinstance(value, dict):
            value = _keyed((printable(case), score) for case, score in value.items())
        if name not in data:
            unreadable[name] = _missing(name, data)
        elif _number(value) is not None:
            metrics[name] = value
        elif _RepeatedMetrics in (value.values() if isinstance(value, dict) else [value]):
            unreadable[name] = "its output gives it, or one of its cases, twice with different values"
        elif isinstance(value, dict) and value and None not in map(_number, value.values()):
            cases[name] = value
        else:
            kind = "a number for each case" if isinstance(value, dict) else "a finite number"
            unreadable[name] = f"its value is {_shown(value)}, not {kind}"
    by_case = {f"{name}/{case}": score for name, scores in cases.items() for case, score in scores.items()}
    return Readings(
        metrics=metrics, cases=cases, unreadable=unreadable, integers=_integers(metrics | by_case)
    )


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    return brief(json.dumps(value), 40)


def _matches(
    regex: Sequence[str], texts: Sequence[str], name: str, *, is_alone: bool = True
) -> tuple[Sequence[re.Match[str]], str | int]:
    """The metric's matches and its group, from the first text and the last pattern that have any."""
    for text in texts:
        for pattern in reversed(regex):
            named = re.compile(pattern).groupindex
            group = name if named else 1
            if (name in named or not named) and (found := patterns.matches(pattern, text, group)):
                if not named and not is_alone:
                    raise patterns.Misread(f"with several metrics, its group needs a name: (?P<{name}>...)")
                return found, group
    raise patterns.Misread("no pattern in metricsFrom matches it")


def _from_patterns(regex: Sequence[str], texts: Sequence[str], wanted: Sequence[str]) -> Readings:
    """The last match counts, as the last line does. A group without a name is the only metric."""
    texts = [printable(text.removeprefix("\ufeff")) for text in texts]
    metrics, with_units, unreadable = {}, {}, {}
    for name in wanted:
        try:
            value, unit = patterns.last(*_matches(regex, texts, name, is_alone=len(wanted) == 1))
        except patterns.Misread as error:
            unreadable[name] = str(error)
            continue
        if _number(value) is None:
            unreadable[name] = f"the pattern matched {brief(str(value), 40)!r}, which is not a finite number"
            continue
        metrics[name] = value
        if unit:
            with_units[units.labelled(name, unit)] = value
    return Readings(metrics=metrics | with_units, unreadable=unreadable, integers=_integers(metrics))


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
    """Criterion's own report, and the `bencher` format that it shares with Rust's test harness."""
    rows: Benchmarks = []
    above = test = ""
    for line in printable(text.removeprefix("\ufeff")).split("\n"):
        if started := _BENCHER_NAME.match(line):
            test = started[1].strip()
        if test and (bench := _BENCHER_TIME.search(line)):
            rows.append((test, _time(test, bench[1], bench[2])))
        elif (times := _CRITERION_TIMES.search(line)) and not re.search(r"\d%", times[1]):  # Not a change.
            name = line[: times.start()].strip() or above  # A long name stands above its times.
            words = times[1].split()
            middle = words[len(words) // 3 : 2 * len(words) // 3] if len(words) % 3 == 0 else []
            rows.append((name, _time(name, "".join(middle[:1]), " ".join(middle[1:]))))
        above = line.strip() or above
    return rows


def _time(benchmark: str, digits: str, unit: str) -> dict[str, float]:
    """In seconds. A custom measurement, such as cycles, keeps its unit."""
    if (value := _number(patterns.number(digits))) is None:
        raise _Unreadable(f"the time of the benchmark {brief(benchmark, 60)!r} is not a finite number")
    if (seconds := units.convert(value, unit, "s")) is not None:
        return {"time": seconds}
    return {"time": value, units.labelled("time", brief(unit, 40) or "?"): value}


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
    kept = {
        name: {key: value for key, value in values.items() if key.partition(" [")[0] in wanted}
        for name, values in numbers.items()
    }
    return Readings(benchmarks=kept, unreadable=unreadable)
