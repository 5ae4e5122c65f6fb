"""Shows an audit for `research audit`."""

from research._util.text import count
from research.bench.audit import Audit, Finding
from research.bench.report.tables import BenchView, Line
from research.report.tables import Table

_ROWS = 200
_ROWS_EACH = 10


def _where(finding: Finding) -> str:
    step = "" if finding.step is None else str(finding.step)
    return f"{step} in {finding.subagent}".strip() if finding.subagent else step


def findings(audit: Audit) -> BenchView:
    """Return the findings as a table. Tainted attempts come first, and in each the findings that taint it."""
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
    return BenchView([Table(header, rows, numeric=("attempt",)) if rows else (), [Line(summary)]])
