"""The messages and the table that report proposals."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from research._util.text import brief, count, some
from research.report.tables import Table
from research.spec.project import Project
from research.spec.queue import Queue
from research.store.models import Proposals

_SHOWN = 10


def lines(proposals: Proposals, project: Project, queue: Queue) -> Iterator[str]:
    yield from (f"Skipping {entry.problem}." for entry in queue.entries if entry.problem)
    failed: dict[str, list[str]] = defaultdict(list)
    for source, cause in proposals.failures.items():
        failed[cause].append(source)
    yield from (f"Nothing from {some(sources, 4)}. {cause}" for cause, sources in failed.items())
    if proposals.model:
        refused = [p for p in proposals.considered if p.outcome in ("rejected", "malformed")]
        yield from (f"Refused {p.id}: {brief(p.reason, 300)}" for p in refused[:_SHOWN])
        for source, n in proposals.sources.items():
            yield f"{source}: {n.proposed} proposed, {count(n.duplicates, 'duplicate')}, {n.appended} appended."
    without = "" if proposals.model else " No model was used."
    if proposals.appended:
        noun = "proposal" if proposals.model else "variant"
        yield f"Appended {count(len(proposals.appended), noun)} to {project.show(project.queue)}.{without}"
    elif proposals.model:
        yield f"Nothing was appended.{' `research proposals` has the reasons.' if proposals.considered else ''}"
    else:
        has_space = any(hypothesis.space for hypothesis in queue.hypotheses)
        cause = "the queue holds every variant already" if has_space else "no hypothesis has a `space`"
        yield f"Nothing to propose: {cause}.{without}"


def table(rows: Sequence[Mapping[str, Any]]) -> Table:
    cells = [(r["id"], r["source"], r["outcome"], brief(r["reason"] or r["description"], 300)) for r in rows]
    return Table(("proposal", "source", "outcome", "why"), cells)
