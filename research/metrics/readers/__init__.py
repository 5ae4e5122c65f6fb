"""Reads a run's metrics from its output, which is the candidate's text and so is not trusted.

Each format of `metricsFrom` has a module here. To support another benchmark tool, add a module with a function
`benchmarks`, list it in `_BENCHMARK_READERS`, and add its name to `MetricsFrom.format`.
"""

from collections.abc import Sequence
from contextlib import suppress

from research._util.text import printable
from research.limits import KEPT_OUTPUT_BYTES
from research.metrics.readers import criterion, hyperfine, json_object, pytest_benchmark, regex
from research.metrics.readings import Readings, Unreadable, finite, missing
from research.spec.hypothesis import HARNESS_METRICS, Scenario

COST = "cost_usd"
_COST_TAIL = 2**20
_BENCHMARK_READERS = {
    "criterion": criterion.benchmarks,
    "hyperfine": hyperfine.benchmarks,
    "pytest-benchmark": pytest_benchmark.benchmarks,
}


def read(
    scenario: Scenario, wanted: Sequence[str], *, stdout: str, stderr: str, file: str | None
) -> Readings:
    """Read the wanted metrics. `file` is the content of the scenario's metrics file, if the run wrote one."""
    wanted = [name for name in wanted if name not in HARNESS_METRICS]
    source = scenario.metrics_from
    try:
        if scenario.metrics_file and file is None:
            raise Unreadable(f"it did not write {scenario.metrics_file}")
        text = stdout if file is None else file
        if source is None:
            return json_object.read(json_object.last_line(stdout), wanted)
        if source.format == "json":
            return json_object.read(json_object.whole_file(text, str(scenario.metrics_file)), wanted)
        if source.format == "regex":
            return regex.read(source.regex, [text] if file is not None else [stdout, stderr], wanted)
        if file is None and len(stdout.encode(errors="replace")) >= KEPT_OUTPUT_BYTES:
            raise Unreadable("stdout is so long that its first benchmarks may be lost. Send logs to stderr")
        return _from_benchmarks(source.format, text, wanted)
    except Unreadable as error:
        return Readings(unreadable=dict.fromkeys(wanted, str(error)))


def cost(scenario: Scenario, found: Readings, stdout: bytes) -> float | None:
    """Return the `cost_usd` that the run reports, even if it is not a wanted metric or the run failed."""
    value = _total_cost(found)
    patterns = [p for p in (scenario.metrics_from.regex if scenario.metrics_from else ()) if f"<{COST}>" in p]
    if value is None and (patterns or COST.encode() in stdout[-_COST_TAIL:]):
        tail = stdout[-_COST_TAIL:].decode(errors="replace")
        with suppress(Unreadable):
            if patterns:  # Money was spent even if the pattern is too loose for a metric.
                matches, group = regex.matches(patterns, [printable(tail)], COST)
                value = finite(regex.quantity(matches[-1], group).value)
            else:
                value = _total_cost(json_object.read(json_object.last_line(tail), [COST]))
    return value if value is not None and 0 <= value < 1e9 else None


def _total_cost(found: Readings) -> float | None:
    return sum(found.cases[COST].values()) if COST in found.cases else found.metrics.get(COST)


def _from_benchmarks(tool: str, text: str, wanted: Sequence[str]) -> Readings:
    try:
        rows = [(printable(name), values) for name, values in _BENCHMARK_READERS[tool](text)]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise Unreadable(f"its output is not in {tool}'s format") from None
    if not rows:
        raise Unreadable(f"{tool} ran no benchmark")
    if len(dict(rows)) < len(rows):
        raise Unreadable("two benchmarks have one name")
    numbers = {
        name: {k: n for k, v in values.items() if (n := finite(v)) is not None} for name, values in rows
    }
    unreadable = {m: missing(m, values) for m in wanted for values in numbers.values() if m not in values}
    kept = {
        name: {key: value for key, value in values.items() if key.partition(" [")[0] in wanted}
        for name, values in numbers.items()
    }
    return Readings(benchmarks=kept, unreadable=unreadable)
