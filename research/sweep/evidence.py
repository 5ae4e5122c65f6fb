"""A sweep's stored runs, sorted into the rounds of each attempt."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from research import stats
from research.experiment import checks, drift, returns
from research.experiment.evidence import REPEAT, Evidence, PairedRound, read_evidence, seconds_of
from research.experiment.questions import Question
from research.experiment.reach import Reach
from research.experiment.samples import Rep, SampleLayout, with_dicts
from research.spec.hypothesis import Design
from research.store import records
from research.store.reader import Results, rows_at
from research.sweep.attempts import QuestionAttempt
from research.sweep.session import Sweep

CONFIRMING = ("confirm", "rebuild", "watch", REPEAT, returns.STAGE)
"""The stages that run held-out input, and keep their output."""
ALTERED = ("rebuild", returns.STAGE)
"""The stages whose baseline may fail by what the harness has added to it."""
_MOST_UNREAD_ROUNDS = 12
"""A change that nothing has read by then is not worth the rounds that a small `minEffect` asks for."""
_COLUMNS = [name for name in records.REPS.names if name not in ("stdout_tail", "stderr_tail", "outputs")]
_TEXTS = ["stdout_tail", "stderr_tail", "outputs"]
_CHECKING_SWEEPS = 30
"""A check is not run again if one of this many earlier sweeps has its result."""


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
    checks: Mapping[str, Sequence[Mapping[str, Any]]]
    """The stored checks, by subject."""
    watch_for: float
    """The seconds that are left for watching winners."""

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
            placed = enumerate(new.to_pylist(), len(part.rows))
            part.size, part.rows = (
                size,
                [*part.rows, *(with_dicts(row) | {"at": (name, n)} for n, row in placed)],
            )
        yield from part.rows


def with_texts(sweep: Sweep, rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return these rows with what their runs printed, which is too much to hold for all."""
    folder = Results(sweep.results).folder
    texts = lru_cache(4)(lambda name: folder.read_table(name, _TEXTS))
    return [{"outputs": None, **row, **rows_at(texts(row["at"][0]), [row["at"][1]])[0]} for row in rows]


@lru_cache(maxsize=4)
def _earlier_checks(root: Path | str, run_id: str, *, recent_only: bool) -> list[dict[str, Any]]:
    """Return the checks of earlier sweeps that need not be made again. A broken baseline is always tried anew."""
    results, found = Results(root), []
    for earlier in [name for name in results.run_ids() if name < run_id][-_CHECKING_SWEEPS:]:
        if recent_only and not drift.is_recent(results.manifest(earlier).started_at):
            continue
        for name in results.rep_files(earlier):
            scenarios = results.folder.read_table(name, ["scenario"])["scenario"].to_pylist()
            if places := [n for n, scenario in enumerate(scenarios) if scenario == checks.SCENARIO]:
                rows = rows_at(results.folder.read_table(name, _COLUMNS), places)
                found += [with_dicts(row) | {"at": (name, n)} for n, row in zip(places, rows, strict=True)]
    return [
        row
        for row in found
        if row["status"] == "ok" or (row["status"], row["arm"]) == ("failed", "treatment")
    ]


def stored_checks(sweep: Sweep) -> dict[str, list[dict[str, Any]]]:
    designs = [a.question.design for a in sweep.attempts if a.question.design.check]
    rows = [row for row in _rows(sweep, sweep.run_id) if row["stage"] == checks.STAGE] if designs else []
    if designs and not sweep.options.fresh:
        recent_only = any(map(drift.uses_network, designs))
        rows = _earlier_checks(sweep.results, sweep.run_id, recent_only=recent_only) + rows
    by_subject = defaultdict(list)
    for row in rows:
        by_subject[row.get("subject", "")].append(row)
    return by_subject


def forget() -> None:
    """Free the rows that were read."""
    _part.cache_clear()
    _earlier_checks.cache_clear()


def stored_rounds(sweep: Sweep) -> list[StoredRound]:
    rounds: list[StoredRound] = []
    for run_id in sweep.run_ids:
        own: dict[int, StoredRound] = {}
        for row in _rows(sweep, run_id):
            if row["stage"] == checks.STAGE:
                continue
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
    tonight = (r for r in rounds if r.run_id == sweep.run_id and r.stage not in ALTERED)
    rows = (row for rep in baselines(tonight) for row in rep.values())
    crashes = {row["group"]: row["error"] for row in rows if row["status"] == "failed"}
    checked = stored_checks(sweep)
    evidence = {}
    for attempt in sweep.attempts:
        question = attempt.question
        found = _evidence(attempt, own[question.id], crashes.get(question.group), sweep.run_id)
        evidence[question.id] = _with_check(sweep, found, attempt, checked)
    any_screened = any((e.candidate.screened_as or e.candidate).rounds("screen") for e in evidence.values())
    next_round = rounds[-1].number + 1 if rounds else 0
    settings = sweep.settings(any_screened=any_screened)
    return SweepEvidence(evidence, own, next_round, settings, checked, _time_to_watch(sweep))


def _time_to_watch(sweep: Sweep) -> float:
    rows = [row for run_id in sweep.run_ids for row in _rows(sweep, run_id)]
    watched = seconds_of(row for row in rows if row["stage"] == "watch" and row["run_id"] == sweep.run_id)
    return stats.watch_seconds(seconds_of(row for row in rows if row["stage"] != "watch"), watched)


def _with_check(
    sweep: Sweep,
    evidence: Evidence,
    attempt: QuestionAttempt,
    checked: Mapping[str, Sequence[Mapping[str, Any]]],
) -> Evidence:
    for arm, subject in attempt.check_subjects.items():
        for run in checked.get(subject, ()):
            if fault := checks.fault(run, is_baseline=arm == "baseline"):
                output = checks.output(with_texts(sweep, [run])[0])
                stopped = replace(evidence.candidate, stopped=True)
                return replace(evidence, candidate=stopped, fault=fault, n_errors=1, check_output=output)
    return evidence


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
    question = attempt.question
    design, final = question.design, question.design.for_confirmation()

    def read(design: Design, rounds: Sequence[StoredRound]) -> Evidence:
        layout = SampleLayout.of(design, baselines(rounds))
        candidate = stats.Candidate(
            question.id,
            question.group,
            layout.measures,
            attempt=attempt.number,
            cost=max(len(design.scenarios), len(final.scenarios)),
            is_compiled=any(r.stage == "confirm" for r in rounds) and bool(attempt.padded_files),
        )
        paired = [
            PairedRound(
                r.number, r.stage, r.treatments.get(question.id, {}), baselines([r]), r.run_id != run_id
            )
            for r in rounds
        ]
        found = read_evidence(design, layout, candidate, paired, baseline_crash=baseline_crash)
        if attempt.is_only_judged:  # No time is enough to watch it again.
            return replace(found, candidate=replace(found.candidate, round_seconds=math.inf))
        return found

    rounds = [each for each in rounds if each.stage != returns.STAGE]
    later = [r for r in rounds if r.stage in CONFIRMING] if design.holdout else []
    evidence = read(design, [r for r in rounds if not (later and r.stage in CONFIRMING)])
    if later:
        evidence = _held_out(evidence, read(final, later))
    if len(evidence.candidate.rounds("confirm")) >= _MOST_UNREAD_ROUNDS and reach_of(question, rounds).unread:
        evidence = replace(evidence, candidate=replace(evidence.candidate, stopped=True))
    if failure := attempt.failure:
        return replace(evidence, failed_in=failure.run_id, failed_on_same_inputs=failure.same_inputs)
    return evidence


def _held_out(screened: Evidence, confirmed: Evidence) -> Evidence:
    """Join the evidence of the screening with that of the confirmation, which has other scenarios."""
    fault = screened.fault or confirmed.fault
    if confirmed.candidate.observations:
        whole, candidate = confirmed, replace(confirmed.candidate, screened_as=screened.candidate)
    else:
        whole, candidate = screened, screened.candidate
    return replace(
        whole,
        candidate=replace(candidate, stopped=bool(fault)),
        fault=fault,
        n_runs=screened.n_runs + confirmed.n_runs,
        n_errors=screened.n_errors + confirmed.n_errors,
        is_held_out=True,
    )
