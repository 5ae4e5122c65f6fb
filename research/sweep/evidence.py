"""Stored runs, read as what the decision procedure is given."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from research import stats
from research.experiment.samples import Rep, SampleLayout, Unusable, with_dicts
from research.store import records
from research.store.folder import Folder
from research.store.reader import Results
from research.sweep.attempts import QuestionAttempt
from research.sweep.session import Sweep

Fault: TypeAlias = Literal["baseline-broken", "failed", "transport-error"]
_COLUMNS = [name for name in records.REPS.names if name not in ("stdout_tail", "stderr_tail", "started_at")]


@dataclass
class StoredRound:
    run_id: str
    number: int
    stage: Any
    seed: int
    members: set[str] = field(default_factory=set)
    baseline: dict[int, dict[str, Mapping[str, Any]]] = field(default_factory=lambda: defaultdict(dict))
    treatments: dict[str, dict[str, Mapping[str, Any]]] = field(default_factory=lambda: defaultdict(dict))


class Transport(NamedTuple):
    treatment_failures: int
    treatment_tries: int
    baseline_failures: int
    baseline_tries: int


@dataclass(frozen=True)
class Evidence:
    attempt: QuestionAttempt
    candidate: stats.Candidate
    fault: tuple[Fault, str] | None
    transport: Transport
    n_runs: int
    n_errors: int
    seeds: tuple[int, ...]
    measured_in: tuple[str, ...]


@dataclass(frozen=True)
class SweepEvidence:
    """All that is known in a sweep."""

    evidence: Sequence[Evidence]
    next_round: int
    settings: stats.Settings

    @property
    def candidates(self) -> list[stats.Candidate]:
        return [evidence.candidate for evidence in self.evidence]


@dataclass
class _Part:
    size: int | None = None
    rows: list[dict[str, Any]] = field(default_factory=list)


@lru_cache(maxsize=512)
def _part(_root: Path | str, _name: str) -> _Part:
    return _Part()


def _rows(root: Path | str, name: str, size: int | None) -> list[dict[str, Any]]:
    """A file only ever changes by gaining rows, so its size tells whether there are any to read."""
    part = _part(root, name)
    if size is None or size != part.size:
        new = Folder(root).read_table(name, _COLUMNS).slice(len(part.rows))
        part.size, part.rows = size, [*part.rows, *map(with_dicts, new.to_pylist())]
    return part.rows


def forget() -> None:
    _part.cache_clear()


def stored_rounds(sweep: Sweep) -> list[StoredRound]:
    results = Results(sweep.results)
    rounds: list[StoredRound] = []
    for run_id in sorted({sweep.run_id, *(run_id for a in sweep.attempts for run_id in a.continues)}):
        own: dict[int, StoredRound] = {}
        for name, size in results.rep_files(run_id).items():
            for row in _rows(results.path, name, size):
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


def gather(sweep: Sweep) -> SweepEvidence:
    rounds = stored_rounds(sweep)
    by_member: dict[str, list[StoredRound]] = defaultdict(list)
    for found in rounds:
        for member in found.members:
            by_member[member].append(found)
    rows = (row for rep in baselines(r for r in rounds if r.run_id == sweep.run_id) for row in rep.values())
    crashes = {row["group"]: row["error"] for row in rows if row["status"] == "failed"}
    evidence = []
    for attempt in sweep.attempts:
        own = [
            r
            for r in by_member[attempt.question.id]
            if r.run_id == sweep.run_id or r.run_id in attempt.continues
        ]
        evidence.append(_evidence(attempt, own, crashes.get(attempt.question.group), sweep.run_id))
    any_screened = any(o.stage == "screen" for e in evidence for o in e.candidate.observations)
    return SweepEvidence(
        evidence, rounds[-1].number + 1 if rounds else 0, sweep.settings(any_screened=any_screened)
    )


def has_own_faults(sweep: Sweep) -> bool:
    """True if a run of this very sweep failed in transport, or a baseline run of it crashed."""
    return any(
        row["status"] == "transport-error" or (row["status"] == "failed" and row["arm"] == "baseline")
        for name, size in Results(sweep.results).rep_files(sweep.run_id).items()
        for row in _rows(Results(sweep.results).path, name, size)
    )


def baselines(rounds: Iterable[StoredRound]) -> list[Rep]:
    return [rep for found in rounds for _, rep in sorted(found.baseline.items())]


def _tries(reps: Iterable[Rep]) -> tuple[int, int]:
    """How many tries failed in transport, and how many there were."""
    rows = [row for rep in reps for row in rep.values()]
    retries = sum(row["retried"] for row in rows)
    return retries + sum(row["status"] == "transport-error" for row in rows), retries + len(rows)


def _evidence(
    attempt: QuestionAttempt, rounds: Sequence[StoredRound], baseline_crash: str | None, run_id: str
) -> Evidence:
    question = attempt.question
    layout = SampleLayout.of(question.hypothesis, baselines(rounds))
    faults: dict[Fault, str] = {}
    errors = 0

    def sample(rep: Rep, arm: str, like: stats.Sample | None = None) -> stats.Sample | None:
        nonlocal errors
        try:
            return layout.sample(rep, like)
        except Unusable as problem:
            errors += 1
            if problem.in_transport:
                # What failed in transport on an earlier night is no answer, and is tried again.
                if next(iter(rep.values()))["run_id"] == run_id:
                    faults.setdefault("transport-error", f"The sandbox failed twice. {problem}")
            else:
                faults.setdefault(
                    "baseline-broken" if arm == "baseline" else "failed", f"The {arm} {problem}"
                )
            return None

    observations = []
    baseline_works = False
    for found in rounds:
        baseline = [s for rep in baselines([found]) if (s := sample(rep, "baseline")) is not None]
        baseline_works = baseline_works or bool(baseline)
        rep = found.treatments.get(question.id, {})
        treatment = sample(rep, "treatment", baseline[0] if baseline else None)
        if baseline and treatment is not None:
            level = next(iter(rep.values()))["level"]
            observations.append(
                stats.Observation(found.number, found.stage, treatment, tuple(baseline), level)
            )
    if baseline_crash and "failed" in faults:
        # A workload that fails now and then is not the fault of the treatment that it happened to.
        faults.setdefault("baseline-broken", f"The baseline {Unusable(baseline_crash)}")
    if not baseline_works:
        faults.pop("failed", None)  # Until the baseline has run, the treatment cannot be blamed.
    order: tuple[Fault, ...] = ("baseline-broken", "failed", "transport-error")
    fault = next(((kind, faults[kind]) for kind in order if kind in faults), None)
    return Evidence(
        attempt=attempt,
        candidate=stats.Candidate(
            id=question.id,
            group=question.group,
            measures=layout.measures,
            observations=tuple(observations),
            attempt=attempt.number,
            cost=len(question.hypothesis.scenarios),
            stopped=fault is not None,
        ),
        fault=fault,
        transport=Transport(
            *_tries(found.treatments.get(question.id, {}) for found in rounds), *_tries(baselines(rounds))
        ),
        n_runs=sum(len(found.treatments.get(question.id, ())) for found in rounds),
        n_errors=errors,
        seeds=tuple(found.seed for found in rounds),
        measured_in=tuple(dict.fromkeys(found.run_id for found in rounds)),
    )
