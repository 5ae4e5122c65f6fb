"""Shows a benchmark's score, and the diff of two, in the terminal and in Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.text import Text

from research._util.text import brief, count, markdown, printable
from research.bench.report import words
from research.bench.report.words import percent, points
from research.bench.scores.diff_models import BenchDiff, TaskDiff
from research.bench.scores.score_models import Mean, Score, TaskScore
from research.report.tables import Table, number

_MOST_LINES = 20
_NUMERIC = ("tasks", "passed", "reward", "A", "B", "change", "p", "adjusted")


class Line(NamedTuple):
    text: str
    style: str = ""


@dataclass(frozen=True)
class BenchView:
    blocks: Sequence[Table | Sequence[Line]]

    def markdown(self) -> str:
        parts = []
        for block in filter(None, self.blocks):
            if isinstance(block, Table):
                parts.append(block.markdown())
            else:
                parts += [
                    f"**{markdown(text)}**" if "bold" in style else markdown(text) for text, style in block
                ]
        return "\n\n".join(parts)

    def terminal(self) -> RenderableType:
        parts: list[RenderableType] = []
        for block in filter(None, self.blocks):
            if isinstance(block, Table):
                parts += [block.terminal(), ""]
            else:
                parts += [*(Text(printable(text), style) for text, style in block), ""]
        return Group(*parts[:-1])


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    """Return a table without the columns that hold nothing."""
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    numeric = [name for name in header if name in _NUMERIC or name.startswith("pass@")]
    return Table([header[index] for index in used], [[row[index] for index in used] for row in rows], numeric)


def _capped(lines: Sequence[str]) -> list[Line]:
    if len(lines) > _MOST_LINES:
        lines = [*lines[:_MOST_LINES], f"And {len(lines) - _MOST_LINES:,} more: see --format json."]
    return [Line(line) for line in lines]


def _is_fractional(result: Score) -> bool:
    return any(query.mean_reward != query.pass_at_1 for task in result.tasks for query in task.queries)


def task_table(result: Score, shown: Sequence[TaskScore]) -> Table:
    fractional, rows = _is_fractional(result), []
    for task in shown:
        only = task.queries[0] if len(task.queries) == 1 else None
        rows.append(
            [
                task.task,
                f"{only.passes}/{only.n}" if only else "",
                percent(task.pass_at_1),
                words.span(task.interval) if task.n else "",
                *map(percent, task.pass_at_k.values()),
                number(task.mean_reward) if fractional else "",
                words.remarks(task),
            ]
        )
        rows += [
            [
                f"  · {query.name}",
                f"{query.passes}/{query.n}",
                percent(query.pass_at_1),
                words.span(query.interval),
                *[""] * len(task.pass_at_k),
                number(query.mean_reward) if fractional else "",
                "",
            ]
            for query in (() if only else task.queries)
        ]
    at_k = [f"pass@{k}" for k in result.total.pass_at_k]
    return _table(["task", "passed", "pass@1", "Wilson interval", *at_k, "reward", "attempts"], rows)


def dataset_table(result: Score) -> Table:
    fractional = _is_fractional(result)

    def row(name: str, mean: Mean) -> list[str]:
        return [
            name,
            f"{words.answered_of(mean)}{mean.n_tasks:,}",
            percent(mean.pass_at_1.value),
            words.span(mean.pass_at_1.interval),
            *(percent(found.value) for found in mean.pass_at_k.values()),
            number(mean.mean_reward) if fractional else "",
        ]

    rows = [row(dataset.dataset, dataset) for dataset in result.datasets]
    if len(rows) > 1:
        rows.append(row("total", result.total))
    at_k = [f"pass@{k}" for k in result.total.pass_at_k]
    return _table(["dataset", "tasks", "pass@1", "interval over tasks", *at_k, "reward"], rows)


def score(result: Score) -> BenchView:
    """Show a score. The answer comes last, where a terminal leaves it in view."""
    findings = [
        f"Tainted: {brief(one.task)}, attempt {one.attempt}, by {one.rule}: {brief(one.evidence)}"
        for one in result.findings
    ]
    cost = words.cost(result)
    return BenchView(
        [
            task_table(result, result.tasks),
            dataset_table(result),
            _capped(findings),
            [
                Line(words.summary(result), "bold"),
                *map(Line, words.score_lines(result)),
                Line(f"{words.attempts(result)} Cost: {cost}." if cost else words.attempts(result)),
                *(Line(f"WARNING: {warning}", "yellow") for warning in result.warnings),
            ],
        ]
    )


def moved(result: BenchDiff) -> list[TaskDiff]:
    """Return the tasks whose pass rate changed, the surest first."""
    found = [task for task in result.tasks if task.difference or task.verdict == "mixed"]
    return sorted(found, key=lambda task: (task.p_value, -abs(task.difference or 0), task.task))


def moved_table(shown: Sequence[TaskDiff]) -> Table:
    def side(rate: float | None, passes: int, n: int, task: TaskDiff) -> str:
        return f"{passes}/{n}" if len(task.queries) == 1 else percent(rate)

    rows = [
        [
            task.task,
            side(task.a, task.queries[0].passes_a, task.n_a, task),
            side(task.b, task.queries[0].passes_b, task.n_b, task),
            points(task.difference),
            words.p_value(task.p_value),
            words.p_value(task.p_adjusted),
            "" if task.verdict == "not-shown" else task.verdict,
        ]
        for task in shown
    ]
    return _table(["task", "A", "B", "change", "p", "adjusted", "verdict"], rows)


def diff(result: BenchDiff) -> BenchView:
    changed = moved(result)
    left_out = len(changed) - 2 * _MOST_LINES
    more = f"And {count(left_out, 'more task')} that changed: see --format json."
    datasets = [
        [
            one.dataset,
            f"{one.n_tasks:,}",
            percent(one.a),
            percent(one.b),
            points(one.difference.value),
            words.point_span(one.difference.interval),
        ]
        for one in result.datasets
    ]
    sealed = [f"Differs: {words.changed(one)}" for one in result.sealed]
    if not sealed and (remark := words.unchanged(result)):
        sealed = [remark]
    colour = {"better": "green", "worse": "red"}.get(result.verdict, "")
    return BenchView(
        [
            [Line(f"A: {words.side(result.a)}"), Line(f"B: {words.side(result.b)}"), *_capped(sealed)],
            moved_table(changed[: 2 * _MOST_LINES]) if changed else (),
            [Line(more)] if left_out > 0 else (),
            _table(["dataset", "tasks", "A", "B", "change", "interval over tasks"], datasets),
            [
                Line(f"{words.verdict(result)}.", f"bold {colour}"),
                Line(words.difference(result)),
                *map(Line, words.diff_lines(result)),
                *(Line(f"WARNING: {warning}", "yellow") for warning in result.warnings),
            ],
        ]
    )
