"""From a stored run to a sample: the numbers that the statistics compare."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from research import stats
from research._util.text import brief, some
from research.limits import MAGNITUDE
from research.metrics import units
from research.spec.hypothesis import HARNESS_METRICS, Metric, Scenario, Shared

Rep: TypeAlias = Mapping[str, Mapping[str, Any]]
"""One arm's rows in one round, by scenario, each as `with_dicts` gives it."""


class LargeInteger(float):
    """A whole number that a float had to round. Statistics see the float, and exact checks see `exact`."""

    exact: int


def _large_integer(digits: str) -> LargeInteger:
    number = LargeInteger(digits)
    number.exact = int(digits)
    return number


def with_dicts(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored row with dicts for its maps, which Arrow gives as lists of pairs."""
    flat = {name: dict(row[name]) for name in ("metrics", "unreadable")}
    nested = {name: {k: dict(v) for k, v in dict(row[name]).items()} for name in ("cases", "benchmarks")}
    for name, digits in dict(row.get("integers") or ()).items():
        if name in flat["metrics"]:
            flat["metrics"][name] = _large_integer(digits)
        for metric, cases in nested["cases"].items():
            if name.startswith(f"{metric}/") and (case := name.removeprefix(f"{metric}/")) in cases:
                cases[case] = _large_integer(digits)
    return {**row, **flat, **nested}


class Unusable(Exception):
    """A rep has no sample. The message is the rest of a sentence that starts with the arm."""

    def __init__(self, message: str, *, in_transport: bool = False) -> None:
        super().__init__(message if message.endswith((".", "?", "…")) else message + ".")
        self.in_transport = in_transport


def higher_is_better(scenario: Scenario, metric: Metric) -> bool:
    if metric.direction:
        return metric.direction == "higher-is-better"
    if metric.name in HARNESS_METRICS:
        return False
    if scenario.metrics_from and scenario.metrics_from.lists_benchmarks:
        return metric.name == "ops"  # All else that these tools report is a time.
    return scenario.direction != "lower-is-better"


def amount(value: float | str | None) -> stats.Threshold | None:
    if isinstance(value, str):
        return stats.Threshold(float(value.removesuffix("%")) / 100, relative=True)
    return None if value is None else stats.Threshold(value)


def _numbers(row: Mapping[str, Any], benchmark: str | None) -> Mapping[str, float]:
    numbers: Mapping[str, float] = (
        row["metrics"] if benchmark is None else row["benchmarks"].get(benchmark, {})
    )
    return numbers


@dataclass(frozen=True)
class SampleLayout:
    """The measures of a sample, and where each is in a rep."""

    scenarios: tuple[str, ...]
    measures: tuple[stats.Measure, ...]
    places: tuple[tuple[str, str | None], ...]
    """The scenario and the benchmark of each measure."""
    units: Mapping[tuple[str, str | None, str], str] = field(default_factory=dict)
    """The baseline's unit by scenario, benchmark and metric, where the output is text that can have units."""

    @classmethod
    def of(cls, design: Shared, baselines: Iterable[Rep]) -> Self:
        """Return the design's layout. Each benchmark in the baseline's first output counts as a scenario."""
        baselines = list(baselines)
        measures, places, common = [], [], {}
        for scenario in design.scenarios:
            rows = [rep[scenario.id] for rep in baselines if scenario.id in rep]
            benchmarks = list(next(filter(None, (row["benchmarks"] for row in rows)), ()))
            is_text = scenario.metrics_from and scenario.metrics_from.format in ("regex", "criterion")
            for metric in design.metrics:
                for benchmark in benchmarks if benchmarks and metric.name not in HARNESS_METRICS else [None]:
                    places.append((scenario.id, benchmark))
                    printed = (_numbers(row, benchmark) for row in rows if is_text)
                    if seen := [units.unit_of(metric.name, each) for each in printed if metric.name in each]:
                        common[scenario.id, benchmark, metric.name] = units.smallest(seen)
                    measures.append(
                        stats.Measure(
                            scenario=scenario.id if benchmark is None else f"{scenario.id}/{benchmark}",
                            metric=metric.name,
                            higher_is_better=higher_is_better(scenario, metric),
                            primary=metric is design.metrics[0],
                            min_effect=amount(metric.min_effect),
                            guardrail=amount(metric.guardrail),
                        )
                    )
        scenarios = tuple(scenario.id for scenario in design.scenarios)
        return cls(scenarios, tuple(measures), tuple(places), common)

    def sample(self, rep: Rep, like: stats.Sample | None = None) -> stats.Sample | None:
        """Return the rep's sample, or `None` if it was cut short. It must have the same cases as `like`."""
        for scenario, row in sorted(rep.items(), key=lambda item: item[1]["status"] != "failed"):
            if row["status"] == "transport-error":
                raise Unusable(row["error"], in_transport=True)
            if row["status"] == "failed":
                raise Unusable(self._in(scenario) + row["error"])
        values = [
            self._value(rep[scenario], benchmark, measure.metric, like[i] if like else None)
            for i, (measure, (scenario, benchmark)) in enumerate(zip(self.measures, self.places, strict=True))
            if scenario in rep
        ]
        return tuple(values) if len(values) == len(self.measures) else None

    def _in(self, scenario: str) -> str:
        return f"(scenario {brief(scenario, 60)}) " if len(self.scenarios) > 1 else ""

    def _in_common_unit(self, row: Mapping[str, Any], benchmark: str | None, metric: str) -> float:
        numbers = _numbers(row, benchmark)
        if (target := self.units.get((row["scenario"], benchmark, metric))) is None:
            return numbers[metric]
        unit = units.unit_of(metric, numbers)
        value = units.convert(numbers[metric], unit, target)
        if value is None or not abs(value) < MAGNITUDE:
            raise Unusable(
                f"{self._in(row['scenario'])}printed {brief(benchmark or metric, 60)!r} in {unit or 'no unit'}, "
                f"which cannot be converted to the baseline's {target or 'plain number'}. Print it in one unit"
            )
        return value

    def _value(
        self, row: Mapping[str, Any], benchmark: str | None, metric: str, like: stats.Value | None
    ) -> stats.Value:
        where = self._in(row["scenario"])
        if metric in HARNESS_METRICS:
            if row[metric] is None:
                raise Unusable(
                    f"This sandbox cannot measure {metric}; see docs/reference/sandboxes.md",
                    in_transport=True,
                )
            return float(row[metric])
        if reason := row["unreadable"].get(metric):
            raise Unusable(f"{where}printed no metric {brief(metric, 60)!r}: {reason}")
        if benchmark is not None:
            if benchmark not in row["benchmarks"]:
                raise Unusable(f"{where}lost the benchmark {brief(benchmark, 100)!r}")
            return self._in_common_unit(row, benchmark, metric)
        value: stats.Value | None = row["cases"].get(metric, row["metrics"].get(metric))
        if value is None:
            raise Unusable(f"{where}printed no metric {brief(metric, 60)!r}")
        if isinstance(value, float):
            value = self._in_common_unit(row, None, metric)
        if like is None or (isinstance(like, float) and isinstance(value, float)):
            return value
        if isinstance(like, Mapping) != isinstance(value, Mapping):
            raise Unusable(f"{where}and the baseline do not both print {brief(metric, 60)!r} by case")
        if isinstance(like, Mapping) and isinstance(value, Mapping) and like.keys() != value.keys():
            raise Unusable(
                f"{where}has other cases than the baseline: {some(sorted(like.keys() ^ value.keys()))}"
            )
        return value
