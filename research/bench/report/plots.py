"""Plots estimates with their intervals, one to a row, and how the tasks' pass rates are spread."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from research.bench.report import words
from research.bench.scores.diff_models import BenchDiff
from research.bench.scores.passes import Interval, RateEstimate
from research.bench.scores.score_models import Mean, Score, TaskScore
from research.report.plots import Axis, Plot, Tick

MOST_ROWS = 40
_BINS = 10
_STRICT = "pass@1, if tainted attempts fail"


class RateRow(NamedTuple):
    name: str
    value: float | None
    interval: Interval | None
    tone: str = "plain"
    """The row's CSS classes: `main` is the answer, `part` is indented, and `other` is not a plain score."""
    note: str = ""


@dataclass(frozen=True)
class RatePlot:
    rows: Sequence[tuple[RateRow, str, str]]
    """Each row, with its value and its interval as text."""
    svg: Markup
    ticks: Sequence[Tick]
    left_out: int


def _forest(rows: Sequence[RateRow], left_out: int = 0, *, signed: bool = False) -> RatePlot:
    ends = [0.0, *(end for row in rows for end in (*(row.interval or ()), row.value or 0.0))]
    x = Axis.around(ends, 0.04) if signed else Axis(0.0, 1.0)
    values = x.round_values(6) if signed else [0.0, 0.25, 0.5, 0.75, 1.0]
    plot = Plot(x, Axis(len(rows) - 0.5, -0.5))
    plot.rules("grid", "x", values)
    plot.rules("zero", "x", [0.0] if signed else [])
    for y, row in enumerate(rows):
        if row.interval and row.value is not None:
            plot.line(f"range {row.tone}", (row.interval[0], y), (row.interval[1], y))
    for y, row in enumerate(rows):
        if row.value is not None:
            classes = f"{row.tone} large" if "main" in row.tone else row.tone
            plot.dot(classes, (row.value, y), hollow="other" in row.tone)
    size, span = (words.points, words.point_span) if signed else (words.percent, words.span)
    return RatePlot(
        rows=[(row, size(row.value), span(row.interval) if row.interval else "") for row in rows],
        svg=plot.svg("Each estimate and its interval, as listed beside the plot"),
        ticks=[Tick(x.place(v), (f"{100 * v:+g}" if v else "0") if signed else f"{v:.0%}") for v in values],
        left_out=left_out,
    )


def _row(name: str, found: RateEstimate, tone: str = "plain", note: str = "") -> RateRow:
    return RateRow(name, found.value, found.interval, tone, note)


def _size(mean: Mean) -> str:
    return f"{mean.n_answered:,} of {mean.n_tasks:,} answered" if mean.n_answered < mean.n_tasks else ""


def totals(score: Score) -> RatePlot:
    total = score.total
    datasets = score.datasets if len(score.datasets) > 1 else ()
    rows = [
        _row("pass@1", total.pass_at_1, "plain main", _size(total)),
        *(_row(one.dataset, one.pass_at_1, "plain part", _size(one)) for one in datasets[:MOST_ROWS]),
        *([_row(_STRICT, score.tainted_as_failures, "care other")] if score.n_tainted else []),
        *(_row(f"pass@{k}", found, "plain other") for k, found in total.pass_at_k.items()),
        *(RateRow(one.name, one.value, None, "other", "constant") for one in score.against),
    ]
    return _forest(rows, len(datasets[MOST_ROWS:]))


def _task_rows(task: TaskScore) -> Iterable[RateRow]:
    tone = "care" if task.tainted else "plain"
    note = "tainted" if task.tainted else "" if task.n else "no answer"
    yield RateRow(task.task, task.pass_at_1, task.interval if task.n else None, tone, note)
    if len(task.queries) > 1 and task.n:
        for query in task.queries:
            yield RateRow(query.name, query.pass_at_1, query.interval, f"{tone} part")


def tasks(score: Score) -> RatePlot | None:
    """Return a plot of each task, or `None` if there are too many to take in."""
    rows = [row for task in score.tasks[: MOST_ROWS + 1] for row in _task_rows(task)]
    return _forest(rows) if len(rows) <= MOST_ROWS else None


def differences(diff: BenchDiff) -> RatePlot:
    tone = {"better": "good", "worse": "bad"}.get(diff.verdict, "plain")
    datasets = diff.datasets if len(diff.datasets) > 1 else ()
    is_tainted = bool(diff.a.n_tainted or diff.b.n_tainted)
    rows = [
        _row("pass@1", diff.difference, f"{tone} main"),
        *(_row(one.dataset, one.difference, "plain part") for one in datasets[:MOST_ROWS]),
        *([_row(_STRICT, diff.tainted_as_failures, "care other")] if is_tainted else []),
    ]
    return _forest(rows, len(datasets[MOST_ROWS:]), signed=True)


class Bar(NamedTuple):
    label: str
    n: int
    height: float
    """The height, in percent of the highest bar's."""


def spread(score: Score) -> list[Bar]:
    """Count the tasks at each pass rate. The end bars hold only those that never, and always, pass."""
    steps = min(max(score.attempts_each, 2), _BINS)
    rates = [task.pass_at_1 for task in score.tasks if task.pass_at_1 is not None]
    counts = Counter(
        int(r * steps) if r in (0, 1) else min(max(round(r * steps), 1), steps - 1) for r in rates
    )
    return [
        Bar(f"{step / steps:.0%}", counts[step], round(100 * counts[step] / max(counts.values()), 1))
        for step in range(steps + 1)
        if counts and (counts[step] or score.attempts_each > 1)
    ]
