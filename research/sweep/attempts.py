"""What earlier sweeps mean for a question: a verdict to keep, runs to continue from, or attempts to pay for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from research.frozen import Frozen
from research.results import Verdict
from research.store import records
from research.store.reader import Results, as_verdicts
from research.store.records import Standing
from research.sweep.questions import Question


class Failure(Frozen):
    run_id: str
    same_inputs: bool
    """Otherwise only the change is the same."""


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
    failure: Failure | None = None
    """An earlier attempt at this change ended as `failed`."""


class _Record(NamedTuple):
    run_id: str
    hypothesis_id: str
    seal: str
    basis: str
    change: str
    attempt: int
    origin: str
    continues: list[str]
    standing: Standing
    failed: bool
    has_runs: bool


_NOT_RETESTED = "It was decided on an earlier workspace or under other options, and not measured again."
_NO_ANSWER = {"standing": "open", "verdict": None}
"""From a sweep that was killed."""
_COLUMNS = ("run_id", "hypothesis_id", "seal", "basis", "change", "attempt", "origin", "continues")


def _latest_records(results: Results) -> Iterator[_Record]:
    """The last word on each attempt, newest first. Going back to an earlier one would be a free second try."""
    continued: set[tuple[str, str]] = set()
    for run_id in reversed(results.run_ids()):
        results.manifest(run_id)  # Refuses a newer format.
        asked = results.table([run_id], "questions", records.QUESTIONS, _COLUMNS).to_pylist()
        answers = results.table(
            [run_id] if asked else [], "verdicts", records.VERDICTS, ["hypothesis_id", "standing", "verdict"]
        )
        answered = {row["hypothesis_id"]: row for row in answers.to_pylist() if row["standing"]}
        has_runs = bool(asked and results.rep_files(run_id))
        for row in asked:
            if (row["hypothesis_id"], row["origin"]) in continued:
                continue
            if row["origin"] != run_id:
                continued.add((row["hypothesis_id"], row["origin"]))
            answer = answered.get(row["hypothesis_id"], _NO_ANSWER)
            yield _Record(
                **row, standing=answer["standing"], failed=answer["verdict"] == "failed", has_runs=has_runs
            )


def look_up(
    results: Results, questions: Sequence[Question], *, run_id: str, fresh: bool, retest: bool
) -> tuple[list[Verdict], list[Attempt]]:
    """The verdicts that stand, and an attempt for each other question.

    Without `retest`, a verdict on the same change stands even if the workspace or the options have moved on.
    """
    history = _History(results, questions)
    settled, attempts = [], []
    for question in questions:
        last = None if fresh else history.answer(question, retest=retest)
        if last and last.standing == "settled":
            settled.append((question, last))
        else:
            attempts.append(history.attempt(question, last, run_id))
    return list(_kept_verdicts(results, settled)), attempts


class _History:
    """It keeps one record for each question, so a year of sweeps takes no more memory than a night."""

    def __init__(self, results: Results, questions: Sequence[Question]) -> None:
        by_basis: dict[str, list[Question]] = defaultdict(list)
        for question in questions:
            by_basis[question.basis].append(question)
        self._answers: dict[str, _Record] = {}
        self._last_asked: dict[str, _Record] = {}
        self._tried: dict[str, int] = defaultdict(int)
        self._failed: dict[str, str] = {}
        for record in _latest_records(results):
            self._last_asked.setdefault(record.hypothesis_id, record)
            for question in by_basis.get(record.basis, ()):
                if question.id not in self._answers and _answers(record, question):
                    self._answers[question.id] = record
            measured = record.standing != "void" and (record.has_runs or bool(record.continues))
            for name in (record.hypothesis_id, record.change):
                self._tried[name] = max(self._tried[name], record.attempt if measured else record.attempt - 1)
            if record.failed:
                self._failed.update(dict.fromkeys((record.basis, record.change), record.run_id))

    def answer(self, question: Question, *, retest: bool) -> _Record | None:
        found, before = self._answers.get(question.id), self._last_asked.get(question.id)
        if (
            not (found or retest)
            and before
            and (before.standing, before.change) == ("settled", question.change)
        ):
            return before
        return found

    def attempt(self, question: Question, last: _Record | None, run_id: str) -> Attempt:
        failed_in = self._failed.get(question.basis) or self._failed.get(question.change)
        before = self._last_asked.get(question.id)
        new = Attempt(
            question=question,
            number=max(self._tried[question.id], self._tried[question.change]) + 1,
            origin=run_id,
            follows=before.run_id if before else None,
            failure=Failure(run_id=failed_in, same_inputs=question.basis in self._failed)
            if failed_in
            else None,
        )
        if last is None or last.standing not in ("open", "screened"):
            return new
        continues = (*last.continues, *([last.run_id] if last.has_runs else []))
        number = last.attempt if continues else max(last.attempt, new.number)
        return new.model_copy(
            update={"number": number, "origin": last.origin, "continues": continues, "follows": None}
        )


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
        stale = [] if record.seal == question.seal else [_NOT_RETESTED]
        yield verdict.model_copy(
            update={
                "hypothesis_id": question.id,
                "description": question.hypothesis.description,
                "action": verdict.action.replace(f"export {verdict.hypothesis_id}", f"export {question.id}"),
                "warnings": tuple(dict.fromkeys((*question.warnings, *verdict.warnings, *stale))),
            }
        )
