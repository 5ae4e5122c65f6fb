"""Forbidden lookups: the rules, and the audit of a run's trajectories. docs/bench-leaks.md describes both."""

from typing import TYPE_CHECKING

from research.audit.findings import AttemptAudit, Audit, Finding

if TYPE_CHECKING:
    from research.bench.attempts import BenchRun

__all__ = ["AttemptAudit", "Audit", "Finding", "audit"]


def audit(run: "BenchRun") -> Audit:
    """Load `run` with its attempts' `changes`, or a script that its trace does not show is `unresolved`."""
    from research.audit import auditing  # The parsers load only when there is a run to read.

    return auditing.audit(run)
