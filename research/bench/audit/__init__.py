"""The rules on forbidden lookups, and the audit of a benchmark's trajectories. See docs/reference/bench-leaks.md."""

from pathlib import Path
from typing import TYPE_CHECKING

from research.bench.audit.findings import AttemptAudit, Audit, Finding

if TYPE_CHECKING:
    from research.bench.attempts import BenchStudy

__all__ = ["AttemptAudit", "Audit", "Finding", "audit"]


def audit(run: "BenchStudy | str | Path | None" = None) -> Audit:
    """Audit a benchmark, named as on the command line, or by default the project's last.

    A `BenchStudy` needs its attempts' `changes`, or a script that its trace does not show is `unresolved`.
    """
    from research.bench.audit import attempts  # The parsers load only when they are needed.

    if run is None or isinstance(run, str | Path):
        from research import Results
        from research.bench import stored
        from research.spec.project import Project

        run = stored.find(str(run) if run else None, Results(Project.locate().results))
    return attempts.audit(run)
