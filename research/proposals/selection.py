"""The choice among all sources' proposals, and the record of what became of each."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from research._util.files import write_atomically
from research._util.text import count
from research.proposals.candidates import ProposedChange
from research.spec import queue
from research.spec.project import Project
from research.store.folder import Folder
from research.store.models import Proposals, SourceCount
from research.store.writer import write_proposals

SPACE = "space"


def _in_turn(*groups: Sequence[ProposedChange]) -> list[ProposedChange]:
    return [candidate for turn in itertools.zip_longest(*groups) for candidate in turn if candidate]


def choose(candidates: Sequence[ProposedChange], n: int | None) -> list[ProposedChange]:
    """Choose `n` proposals, from the sources and lenses in turn. An idea that several lenses had goes first."""
    votes = Counter(candidate.duplicate_of for candidate in candidates)
    by_source: dict[str, list[ProposedChange]] = defaultdict(list)
    for candidate in candidates:
        if candidate.outcome is None:
            by_source[candidate.source].append(candidate)
    variants = by_source.pop(SPACE, [])
    ordered = _in_turn(sorted(_in_turn(*by_source.values()), key=lambda c: -votes[c.id]), variants)
    for candidate in ordered[n:] if n else ():
        candidate.refuse("surplus", f"it is sound, but the {count(n or 0, 'place')} asked for went to others")
    return ordered[:n]


def append(project: Project, chosen: Sequence[ProposedChange]) -> None:
    for candidate in chosen:
        if candidate.patch:  # First, so that no sweep finds an entry without its patch.
            path = project.queue.parent / candidate.element["treatment"]["patch"]
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, candidate.patch)
    appended = set(queue.append(project.queue, [each.element for each in chosen]) if chosen else ())
    for candidate in chosen:
        if candidate.id not in appended:
            candidate.refuse("duplicate", "another process appended this id meanwhile", candidate.id)


def conclude(
    project: Project,
    candidates: Sequence[ProposedChange],
    chosen: Sequence[ProposedChange],
    *,
    passed_over: int,
    model: str | None,
    failures: Mapping[str, str],
) -> Proposals:
    """Store and return the record. `passed_over` counts the points of spaces that the queue already holds."""
    records = [c.record() for c in candidates if not (c.source == SPACE and c.outcome == "surplus")]
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    for record in records:
        outcomes[record.source][record.outcome] += 1
    if passed_over:
        outcomes[SPACE]["duplicate"] += passed_over
    if model and records:
        write_proposals(Folder(project.results), model, records)
    appended = tuple(candidate.id for candidate in chosen if candidate.outcome is None)
    return Proposals(
        appended=appended,
        rejected=len(records) - len(appended) + passed_over,
        model=model,
        considered=tuple(records),
        sources={
            source: SourceCount(proposed=n.total(), appended=n["appended"], duplicates=n["duplicate"])
            for source, n in outcomes.items()
        },
        failures=dict(failures),
    )
