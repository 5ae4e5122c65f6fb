"""Forbidden lookups: the rules, and the audit of a run's trajectories. docs/bench-leaks.md describes both."""

from typing import TYPE_CHECKING

from research.audit.findings import AttemptAudit, Audit, Finding

if TYPE_CHECKING:
    from research.bench.attempts import BenchRun

__all__ = ["AttemptAudit", "Audit", "Finding", "audit"]


def audit(run: "BenchRun") -> Audit:
    found = tuple(AttemptAudit(task=a.task, attempt=a.attempt, state="untraced") for a in run.attempts)
    return Audit(run_id=run.id, clean=0, tainted=0, untraced=len(found), attempts=found)
