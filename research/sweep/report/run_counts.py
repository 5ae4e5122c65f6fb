"""The count of runs by purpose (baseline, screening or confirmation) and by hypothesis."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from research.report.plots import Axis, Plot
from research.sweep.report.record import ReportEntry, StoredRun, SweepRecord

MOST_ROWS = 20
PURPOSES = ("baseline", "screening", "confirmation", "checking", "watching")


@dataclass(frozen=True)
class RunCounts:
    runs: Counter[str]
    """The number of runs for each purpose."""
    seconds: float

    @classmethod
    def of(cls, runs: Sequence[StoredRun]) -> "RunCounts":
        return cls(Counter(map(_purpose, runs)), sum(run.row["elapsed_s"] or 0 for run in runs))


@dataclass(frozen=True)
class Spending:
    total: RunCounts
    total_svg: Markup
    earlier: int
    """The number of runs that earlier sweeps made."""
    rows: Sequence[tuple[ReportEntry, RunCounts]]
    rows_svg: Markup | None
    n_others: int
    others: RunCounts


def _purpose(run: StoredRun) -> str:
    if purpose := {"check": "checking", "trace": "checking", "watch": "watching"}.get(run.stage):
        return purpose
    if run.row["arm"] == "baseline":
        return "baseline"
    return "screening" if run.stage == "screen" else "confirmation"


def draw(record: SweepRecord) -> Spending | None:
    arms = {id(arm): arm for entry in record.entries for arm in (entry.runs, entry.baseline)}
    runs = list(dict.fromkeys(run for arm in (record.own_runs, *arms.values()) for run in arm))
    if not runs:
        return None
    ran = sorted((entry for entry in record.entries if entry.runs), key=lambda entry: -len(entry.runs))
    total, rows = RunCounts.of(runs), [(entry, RunCounts.of(entry.runs)) for entry in ran[:MOST_ROWS]]
    return Spending(
        total=total,
        total_svg=_bars([total], "All runs, by purpose"),
        earlier=len(runs) - len(record.own_runs),
        rows=rows,
        rows_svg=_bars([cost for _, cost in rows], "The runs of each hypothesis") if rows else None,
        n_others=len(ran) - len(rows),
        others=RunCounts.of([run for entry in ran[MOST_ROWS:] for run in entry.runs]),
    )


def _bars(costs: Sequence[RunCounts], label: str) -> Markup:
    plot = Plot(Axis(0, max(cost.runs.total() for cost in costs)), Axis(len(costs) - 0.5, -0.5))
    for y, cost in enumerate(costs):
        start = 0
        for purpose in filter(cost.runs.get, PURPOSES):
            plot.line(f"bar {purpose}", (start, y), (start + cost.runs[purpose], y))
            start += cost.runs[purpose]
    return plot.svg(label)
