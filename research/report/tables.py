"""Tables for the terminal and for Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Group
from rich.table import Table as RichTable
from rich.text import Text

from research._util.text import brief, markdown, printable, some
from research.report import gains
from research.store.models import Plan, Screening, Verdict
from research.verdicts import VERDICTS

_COLOURS = {"good": "bold green", "bad": "red", "care": "yellow", "plain": "", "soft": ""}
_STYLES = {"HOLDS-BOUNDED": "bold green", "FAILS": "red"} | {n: _COLOURS[v.tone] for n, v in VERDICTS.items()}


@dataclass(frozen=True)
class Table:
    """A table of text. Its last column is prose, and is the only one that wraps."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[str] = ()

    def markdown(self) -> str:
        rule = ["---:" if name in self.numeric else "---" for name in self.header]
        lines = [self.header, rule, *([markdown(cell) for cell in row] for row in self.rows)]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def terminal(self) -> RichTable:
        table = RichTable(
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            show_header=any(self.header),
            collapse_padding=True,
        )
        for name in self.header:
            table.add_column(
                name,
                justify="right" if name in self.numeric else "left",
                overflow="fold",
                no_wrap=name == "run" or name not in (self.header[0], self.header[-1]),  # Ids get copied.
            )
        for row in self.rows:
            cells = zip(self.header, row, strict=True)
            table.add_row(
                *(Text(printable(c), _STYLES.get(c, "") if n == "verdict" else "") for n, c in cells)
            )
        return table


@dataclass(frozen=True)
class Stack:
    tables: Sequence[Table]

    def markdown(self) -> str:
        return "\n\n".join(table.markdown() for table in self.tables)

    def terminal(self) -> Group:
        return Group(*(part for table in self.tables for part in (table.terminal(), "")))


def facts(values: Mapping[str, object]) -> Table:
    shown = {name: some(map(str, v), 20) if isinstance(v, list | tuple) else v for name, v in values.items()}
    rows = [(name.replace("_", " "), str(v)) for name, v in shown.items() if v not in (None, "")]
    return Table(("", ""), rows)


def number(value: float | None, sign: str = "") -> str:
    if value is None:
        return ""
    return f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e12 else f"{value:{sign}.3g}"


def explanation(verdict: Verdict) -> str:
    parts = [*(f"WARNING: {warning}" for warning in verdict.warnings), verdict.reason]
    if verdict.verdict == "suspect":
        parts.append(verdict.action)
    if (opinion := verdict.explanation) and not opinion.gaming:
        parts.append(f"The model ({opinion.confidence:.0%} sure): {brief(opinion.text, 200)}")
    return " ".join(parts)


def verdicts(items: Sequence[Verdict]) -> Table:
    rows = [(v.hypothesis_id, v.verdict, gains.words(v), str(v.n_runs or ""), explanation(v)) for v in items]
    return Table(("hypothesis", "verdict", "change", "runs", "reason"), rows, numeric=("change", "runs"))


def screenings(items: Sequence[Screening]) -> Table:
    rows = []
    for s in items:
        verdict = "promising" if s.promising and s.verdict != "winner" else s.verdict
        rows.append((s.hypothesis_id, s.change, str(s.n_reps or ""), verdict, s.reason))
    return Table(("hypothesis", "change", "reps", "verdict", "reason"), rows, numeric=("change", "reps"))


def plans(items: Sequence[Plan]) -> Table:
    rows = [(plan.scenario, plan.metric, number(plan.mean), plan.summary) for plan in items]
    return Table(("scenario", "metric", "baseline", "forecast"), rows, numeric=("baseline",))
