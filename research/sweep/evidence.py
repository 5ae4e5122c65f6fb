"""A sweep's stored runs, sorted into the rounds of each attempt."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from research import stats
from research.experiment.evidence import Evidence, PairedRound, read_evidence
from research.experiment.questions import Question
from research.experiment.reach import Reach
from research.experiment.samples import Rep, SampleLayout, with_dicts
from research.store import records
from research.store.reader import Results
from research.sweep.attempts import QuestionAttempt
from research.sweep.session import Sweep

_MOST_UNREAD_ROUNDS = 12
"""A change that nothing has read by then is not worth the rounds that a small `minEffect` asks for."""
_COLUMNS = [name for name in records.REPS.names if name not in ("stdout_tail", "stderr_tail", "started_at")]


@dataclass
class StoredRound:
    """One round's rows: the baseline's by position, and the treatments' by id. `members` took part in it."""

    run_id: str
    number: int
    stage: Any
    seed: int
    members: set[str] = field(default_factory=set)
    baseline: dict[int, dict[str, Mapping[str, Any]]] = field(default_factory=lambda: defaultdict(dict))
    treatments: dict[str, dict[str, Mapping[str, Any]]] = field(default_factory=lambda: defaultdict(dict))


@dataclass(frozen=True)
class SweepEvidence:
    """The evidence and the rounds of each attempt, by id."""

    evidence: Mapping[str, Evidence]
    rounds: Mapping[str, Sequence[StoredRound]]
    next_round: int
    settings: stats.Settings

    @property
    def candidates(self) -> list[stats.Candidate]:
        return [evidence.candidate for evidence in self.evidence.values()]


@dataclass
class _Part:
    size: int | None = None
    rows: list[dict[str, Any]] = field(default_factory=list)


@lru_cache(maxsize=512)
def _part(_root: Path | str, _name: str) -> _Part:
    return _Part()


def _rows(sweep: Sweep, run_id: str) -> Iterator[dict[str, Any]]:
    """Yield a sweep's rows. A file only ever gains rows, so its size tells whether there are new ones to read."""
    results = Results(sweep.results)
    for name, size in results.rep_files(run_id).items():
        part = _part(results.path, name)
        if size is None or size != part.size:
            new = results.folder.read_table(name, _COLUMNS).slice(len(part.rows))
            part.size, part.rows = size, [*part.rows, *map(with_dicts, new.to_pylist())]
        yield from part.rows


def forget() -> None:
    """Free the rows that were read."""
    _part.cache_clear()


def stored_rounds(sweep: Sweep) -> list[StoredRound]:
    rounds: list[StoredRound] = []
    for run_id in sweep.run_ids:
        own: dict[int, StoredRound] = {}
        for row in _rows(sweep, run_id):
            if (found := own.get(row["round"])) is None:
                found = own[row["round"]] = StoredRound(run_id, row["round"], row["stage"], row["seed"])
            if row["arm"] == "baseline":
                found.baseline[row["position"]][row["scenario"]] = row
                found.members.update(row["shared_by"])
            else:
                found.treatments[row["hypothesis_id"]][row["scenario"]] = row
                found.members.add(row["hypothesis_id"])
        for _, found in sorted(own.items()):
            # Sweeps that began apart each counted from zero.
            found.number = max(found.number, rounds[-1].number + 1 if rounds else 0)
            rounds.append(found)
    return rounds


def by_attempt(sweep: Sweep, rounds: Iterable[StoredRound]) -> dict[str, list[StoredRound]]:
    """Return the rounds that count for each attempt, by id."""
    by_member: dict[str, list[StoredRound]] = defaultdict(list)
    for found in rounds:
        for member in found.members:
            by_member[member].append(found)
    return {
        a.question.id: [r for r in by_member[a.question.id] if r.run_id in (sweep.run_id, *a.continues)]
        for a in sweep.attempts
    }


def gather(sweep: Sweep) -> SweepEvidence:
    rounds = stored_rounds(sweep)
    own = by_attempt(sweep, rounds)
    rows = (row for rep in baselines(r for r in rounds if r.run_id == sweep.run_id) for row in rep.values())
    crashes = {row["group"]: row["error"] for row in rows if row["status"] == "failed"}
    evidence = {
        a.question.id: _evidence(a, own[a.question.id], crashes.get(a.question.group), sweep.run_id)
        for a in sweep.attempts
    }
    any_screened = any(e.candidate.rounds("screen") for e in evidence.values())
    next_round = rounds[-1].number + 1 if rounds else 0
    return SweepEvidence(evidence, own, next_round, sweep.settings(any_screened=any_screened))


def has_own_faults(sweep: Sweep) -> bool:
    """True if a run of this very sweep failed in transport, or a baseline run of it crashed."""
    return any(
        row["status"] == "transport-error" or (row["status"] == "failed" and row["arm"] == "baseline")
        for row in _rows(sweep, sweep.run_id)
    )


def baselines(rounds: Iterable[StoredRound]) -> list[Rep]:
    return [rep for found in rounds for _, rep in sorted(found.baseline.items())]


def reach_of(question: Question, rounds: Sequence[StoredRound]) -> Reach:
    treatment = (row for each in rounds for row in each.treatments.get(question.id, {}).values())
    return Reach.of(question, treatment, (row for rep in baselines(rounds) for row in rep.values()))


def _evidence(
    attempt: QuestionAttempt, rounds: Sequence[StoredRound], baseline_crash: str | None, run_id: str
) -> Evidence:
    question, design = attempt.question, attempt.question.design
    layout = SampleLayout.of(design, baselines(rounds))
    candidate = stats.Candidate(
        question.id, question.group, layout.measures, attempt=attempt.number, cost=len(design.scenarios)
    )
    paired = [
        PairedRound(r.number, r.stage, r.treatments.get(question.id, {}), baselines([r]), r.run_id != run_id)
        for r in rounds
    ]
    evidence = read_evidence(design, layout, candidate, paired, baseline_crash=baseline_crash)
    if len(evidence.candidate.rounds("confirm")) >= _MOST_UNREAD_ROUNDS and reach_of(question, rounds).unread:
        evidence = replace(evidence, candidate=replace(evidence.candidate, stopped=True))
    if failure := attempt.failure:
        return replace(evidence, failed_in=failure.run_id, failed_on_same_inputs=failure.same_inputs)
    return evidence
