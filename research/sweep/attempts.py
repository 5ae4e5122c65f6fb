"""What earlier sweeps mean for a question: a verdict to keep, runs to continue from, or attempts to pay for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from research.frozen import Frozen
from research.results import Verdict
from research.store import records
from research.store.reader import Results, as_verdicts
from research.store.records import Standing
from research.sweep.questions import Question


class Attempt(Frozen):
    """One try at a question. It can span several sweeps."""

    question: Question
    number: int
    origin: str
    """The sweep in which it began."""
    continues: tuple[str, ...] = ()
    """Earlier sweeps that may hold its runs."""
    follows: str | None = None
    """For a new attempt, the last sweep that asked about this id."""


@dataclass(frozen=True, slots=True)
class _Record:
    run_id: str
    hypothesis_id: str
    seal: str
    basis: str
    change: str
    attempt: int
    origin: str
    continues: list[str]
    standing: Standing
    has_runs: bool


_COLUMNS = ("run_id", "hypothesis_id", "seal", "basis", "change", "attempt", "origin", "continues")


def _latest_records(results: Results) -> list[_Record]:
    """The last word on each attempt, newest first. Going back to an earlier one would be a free second try."""
    latest: dict[tuple[str, str], _Record] = {}
    for run_id in reversed(results.run_ids()):
        results.manifest(run_id)  # Refuses a newer format.
        asked = results.table([run_id], "questions", records.QUESTIONS, _COLUMNS).to_pylist()
        answers = results.table(
            [run_id] if asked else [], "verdicts", records.VERDICTS, ["hypothesis_id", "standing"]
        )
        standings = {row["hypothesis_id"]: row["standing"] for row in answers.to_pylist() if row["standing"]}
        has_runs = bool(asked and results.rep_files(run_id))
        for row in asked:
            # A sweep that was killed gave no verdicts.
            record = _Record(**row, standing=standings.get(row["hypothesis_id"], "open"), has_runs=has_runs)
            latest.setdefault((record.hypothesis_id, record.origin), record)
    return list(latest.values())


def look_up(
    results: Results, questions: Sequence[Question], *, run_id: str, fresh: bool
) -> tuple[list[Verdict], list[Attempt]]:
    """The verdicts that stand, and an attempt for each other question."""
    by_basis: dict[str, list[_Record]] = defaultdict(list)
    tried: dict[str, int] = defaultdict(int)
    last_asked: dict[str, str] = {}
    for record in _latest_records(results):
        last_asked.setdefault(record.hypothesis_id, record.run_id)
        by_basis[record.basis].append(record)
        measured = record.standing != "void" and (record.has_runs or bool(record.continues))
        for name in (record.hypothesis_id, record.change):
            tried[name] = max(tried[name], record.attempt if measured else record.attempt - 1)

    settled, attempts = [], []
    for question in questions:
        last = None if fresh else next((r for r in by_basis[question.basis] if _answers(r, question)), None)
        if last and last.standing == "settled":
            settled.append((question, last))
        elif last and last.standing in ("open", "screened"):
            continues = (*last.continues, *([last.run_id] if last.has_runs else []))
            number = (
                last.attempt
                if continues
                else max(last.attempt, tried[question.id] + 1, tried[question.change] + 1)
            )
            attempts.append(
                Attempt(question=question, number=number, origin=last.origin, continues=continues)
            )
        else:
            number = max(tried[question.id], tried[question.change]) + 1
            attempts.append(
                Attempt(question=question, number=number, origin=run_id, follows=last_asked.get(question.id))
            )
    return list(_kept_verdicts(results, settled)), attempts


def _answers(record: _Record, question: Question) -> bool:
    if record.standing == "settled":
        return record.seal == question.seal
    return record.hypothesis_id == question.id and (
        record.seal == question.seal or record.standing == "screened"
    )


def _kept_verdicts(results: Results, settled: Sequence[tuple[Question, _Record]]) -> Iterable[Verdict]:
    stored = {
        (run_id, verdict.provenance.seal): verdict
        for run_id in {record.run_id for _, record in settled}
        for verdict in as_verdicts(results.verdicts(run_id))
    }
    for question, record in settled:
        verdict = stored[record.run_id, record.seal]
        yield verdict.model_copy(
            update={
                "hypothesis_id": question.id,
                "description": question.hypothesis.description,
                "action": verdict.action.replace(f"export {verdict.hypothesis_id}", f"export {question.id}"),
                "warnings": tuple(dict.fromkeys((*question.warnings, *verdict.warnings))),
            }
        )
