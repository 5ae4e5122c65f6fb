"""An audit, as `research audit` shows it."""

from dataclasses import dataclass

from rich.console import Group
from rich.text import Text

from research._util.text import count, markdown, printable
from research.bench.audit import Audit, Finding
from research.report.tables import Table

_ROWS = 200
_ROWS_EACH = 10


@dataclass(frozen=True)
class AuditView:
    table: Table
    summary: str

    def markdown(self) -> str:
        return f"{self.table.markdown()}\n\n" * bool(self.table.rows) + markdown(self.summary)

    def terminal(self) -> Group:
        return Group(*(self.table.terminal(), "") * bool(self.table.rows), Text(printable(self.summary)))


def _where(finding: Finding) -> str:
    step = "" if finding.step is None else str(finding.step)
    return f"{step} in {finding.subagent}".strip() if finding.subagent else step


def findings(audit: Audit) -> AuditView:
    """Tainted attempts come first, and in each what taints it."""
    rows = [
        (attempt.task, str(attempt.attempt), attempt.state, f.rule, _where(f), f.outcome or "", f.evidence)
        for attempt in sorted(audit.attempts, key=lambda attempt: attempt.state != "tainted")
        for f in sorted(attempt.findings, key=lambda finding: finding.outcome is None)[:_ROWS_EACH]
    ][:_ROWS]
    summary = (
        f"{count(len(audit.attempts), 'attempt')} of {audit.run_id}: "
        f"{audit.clean:,} clean, {audit.tainted:,} tainted, {audit.untraced:,} untraced."
    )
    if hidden := sum(len(attempt.findings) for attempt in audit.attempts) - len(rows):
        summary += f" See {count(hidden, 'more finding')} with --format json."
    header = ("task", "attempt", "state", "rule", "step", "call", "evidence")
    return AuditView(Table(header, rows, numeric=("attempt",)), summary)
