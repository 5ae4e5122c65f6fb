"""One sweep's verdicts, joined with the questions and runs behind them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean
from typing import Any

from research.metrics import units
from research.report.changes import Changes, StoredQuestion
from research.spec.hypothesis import HARNESS_METRICS
from research.store import records
from research.store.models import Verdict
from research.store.reader import Results, as_verdicts, rows_at

MOST_SWEEPS = 6
"""The most earlier sweeps whose runs and diffs are read, best verdicts first. There could be a year of them."""
_HEAVY = ("stdout_tail", "stderr_tail", "shared_by", "outputs")


@dataclass(frozen=True, slots=True, eq=False)
class StoredRun:
    """A row of reps/*.parquet, without its output."""

    row: Mapping[str, Any]
    index: int

    @property
    def sweep(self) -> str:
        return str(self.row["run_id"])

    @property
    def stage(self) -> str:
        return str(self.row["stage"])

    @property
    def started_at(self) -> datetime:
        moment: datetime = self.row["started_at"]
        return moment

    def _numbers(self, scenario: str) -> dict[str, float]:
        """Return the run's numbers for a scenario, named as in a verdict: a benchmark's is `scenario/benchmark`."""
        row = self.row
        if scenario != row["scenario"]:
            benchmarks = {f"{row['scenario']}/{name}": values for name, values in row["benchmarks"]}
            return dict(benchmarks.get(scenario, ()))
        means = {name: fmean(value for _, value in cases) for name, cases in row["cases"] if cases}
        return dict(row["metrics"]) | {name: row[name] for name in HARNESS_METRICS} | means

    def unit(self, scenario: str, metric: str) -> str:
        return units.unit_of(metric, self._numbers(scenario))

    def value(self, scenario: str, metric: str, unit: str) -> float | None:
        """Return the metric in this unit, if the run gave one that converts to it."""
        value = (
            self._numbers(scenario).get(metric)
            if self.row["status"] == "ok" and self.stage != "trace"
            else None
        )
        return None if value is None else units.convert(value, self.unit(scenario, metric), unit)


@dataclass(frozen=True, eq=False)
class ReportEntry:
    """One hypothesis. It has no verdict in a sweep that did not finish."""

    id: str
    anchor: str
    verdict: Verdict | None
    asked: StoredQuestion | None
    runs: Sequence[StoredRun]
    baseline: Sequence[StoredRun]
    """Every baseline run of its group, in the sweeps that measured it."""
    kept: bool

    @property
    def outcome(self) -> str:
        return self.verdict.verdict if self.verdict else "unfinished"


class SweepRecord:
    def __init__(self, results: Results, run_id: str) -> None:
        self.manifest = results.status(run_id)
        self.changes = Changes(results)
        self._results = results
        self._present = frozenset(results.run_ids())
        self._arms: dict[str, dict[tuple[str, str | None], list[StoredRun]]] = {}
        self._baselines: dict[tuple[str, tuple[str, ...]], list[StoredRun]] = {}
        self._tails: dict[str, Any] = {}
        self.verdicts = as_verdicts(results.verdicts(run_id))
        deciders = (verdict.provenance.run_id for verdict in self.verdicts if verdict.provenance.seal)
        self._opened = {self.manifest.run_id, *list(dict.fromkeys(deciders))[:MOST_SWEEPS]}
        self.entries = list(self._entries())
        self.own_runs = [run for runs in self.arms(self.manifest.run_id).values() for run in runs]

    def is_opened(self, verdict: Verdict) -> bool:
        return verdict.provenance.run_id in self._opened

    def _entries(self) -> Iterator[ReportEntry]:
        run_id = self.manifest.run_id
        pairs: list[tuple[Verdict | None, StoredQuestion | None]] = [
            (v, self.changes.asked(v) if self.is_opened(v) else None) for v in self.verdicts
        ]
        pairs = pairs or [(None, asked) for asked in self.changes.asked_in(run_id).values()]
        for number, (verdict, asked) in enumerate(pairs, 1):
            runs, baseline = self._runs_of(asked) if asked else ([], [])
            name = verdict.hypothesis_id if verdict else asked.id if asked else ""
            kept = verdict is not None and verdict.provenance.run_id != run_id
            yield ReportEntry(name, f"h{number}", verdict, asked, runs, baseline, kept)

    def _runs_of(self, asked: StoredQuestion) -> tuple[list[StoredRun], list[StoredRun]]:
        def runs(name: str | None) -> list[StoredRun]:
            return [run for sweep in asked.sweeps for run in self.arms(sweep).get((asked.group, name), ())]

        if (key := (asked.group, asked.sweeps)) not in self._baselines:
            self._baselines[key] = runs(None)
        return runs(asked.id), self._baselines[key]

    def arms(self, run_id: str) -> Mapping[tuple[str, str | None], list[StoredRun]]:
        """Return a sweep's runs by group and hypothesis, where `None` is the group's baseline."""
        if run_id not in self._arms:
            columns = [name for name in records.REPS.names if name not in _HEAVY]
            rows = self._results.reps(run_id, columns).to_pylist() if run_id in self._present else []
            self._arms[run_id] = defaultdict(list)
            for index, row in enumerate(rows):
                self._arms[run_id][row["group"], row["hypothesis_id"]].append(StoredRun(row, index))
        return self._arms[run_id]

    def output(self, run: StoredRun) -> dict[str, str]:
        """Return the end of each stream that the run wrote to."""
        if run.sweep not in self._tails:
            self._tails[run.sweep] = self._results.reps(run.sweep, ["stderr_tail", "stdout_tail"])
        [row] = rows_at(self._tails[run.sweep], [run.index])
        return {name.removesuffix("_tail"): text for name, text in row.items() if text and text.strip()}
