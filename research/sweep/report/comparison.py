"""The answer of `research compare`, for the terminal and for a pull request."""

from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.text import Text

from research._util.text import markdown, printable
from research.report import gains
from research.report.tables import Table, explanation, number
from research.stats.change import Change
from research.store.models import Comparison, MetricEffect

_HEADLINES = {
    "unknown": "Could not judge",
    "unread": "The command does not use this change",
    "suspect": "Better as measured, but suspect",
}
_STYLES = {
    "faster": "green",
    "better": "green",
    "slower": "red",
    "worse": "red",
    "incorrect": "red",
    "mixed": "yellow",
    "suspect": "yellow",
    "unknown": "yellow",
}


@dataclass(frozen=True)
class ComparisonView:
    result: Comparison

    @property
    def _headline(self) -> str:
        answer = _HEADLINES.get(self.result.answer, self.result.answer.capitalize())
        return f"{answer}, within the tolerance." if self.result.within_tolerance else f"{answer}."

    @property
    def _commits(self) -> str:
        head = (self.result.treatment_commit or "")[:12] or "the working tree"
        return f"Baseline {self.result.baseline_commit[:12]}, treatment {head}."

    @property
    def _table(self) -> Table | None:
        header = ("scenario", "metric", "baseline", "treatment", "change", "interval")
        result = self.result
        rows = [_row(effect, change) for effect in result.metrics if (change := gains.of_effect(effect))]
        if gains.deciding(result)[1:] and (overall := gains.of_verdict(result)):
            average = "geometric mean" if overall.scale == "ratio" else "mean"
            rows.append((average, gains.deciding(result)[0].metric, "", "", overall.words, overall.interval))
        return Table(header, rows, numeric=header[2:5]) if rows else None

    def markdown(self) -> str:
        table = [self._table.markdown()] if self._table else []
        return "\n\n".join(
            [f"**{self._headline}** {markdown(explanation(self.result))}", *table, self._commits]
        )

    def terminal(self) -> RenderableType:
        style = f"bold {_STYLES.get(self.result.answer, '')}"
        answer = Text.assemble((self._headline, style), " ", printable(explanation(self.result)))
        table: list[RenderableType] = ["", self._table.terminal(), ""] if self._table else []
        return Group(answer, *table, Text(self._commits))


def _row(effect: MetricEffect, change: Change) -> tuple[str, ...]:
    means = number(effect.mean_baseline), number(effect.mean_treatment)
    return effect.scenario.removeprefix("command/"), effect.metric, *means, change.words, change.interval
