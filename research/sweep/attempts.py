"""The look-up of a question in earlier sweeps, for a verdict to keep, runs to continue or attempts to count."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from research._util.base_model import Frozen, canonical
from research._util.text import count
from research.experiment import checks, drift, layouts
from research.experiment.questions import Question
from research.store import records
from research.store.models import Verdict
from research.store.reader import Results, as_verdicts
from research.store.records import Standing


class EarlierFailure(Frozen):
    run_id: str
    same_inputs: bool
    """True if all the inputs were the same, and False if only the change was."""


class QuestionAttempt(Frozen):
    """One try at a question. It can span several sweeps."""

    question: Question
    number: int
    origin: str
    """The sweep in which it began."""
    continues: tuple[str, ...] = ()
    """The earlier sweeps that may hold the attempt's runs."""
    cause: str | None = None
    """The reason for a new attempt at an id that was asked about before. It ends "Measuring it again, "."""
    failure: EarlierFailure | None = None
    """The earlier attempt at this change that ended as `failed` or `incorrect`, if any."""
    is_only_judged: bool = False
    """True if it has all its runs, and is judged again because other suspicions count now."""

    @cached_property
    def check_subjects(self) -> dict[str, str]:
        """The subject of each arm's check, the baseline's first. There are none without a check."""
        question = self.question
        arms = (
            {"baseline": question.baseline, "treatment": question.treatment} if question.design.check else {}
        )
        return {name: checks.subject(question, arm) for name, arm in arms.items()}

    @cached_property
    def padded_files(self) -> list[str]:
        return layouts.padded_files(self.question, self.question.treatment)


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
    leniency: str | None
    verdict: str | None
    has_runs: bool
    is_recent: bool


class _Asked(NamedTuple):
    """A question as an earlier sweep put it, in plain JSON."""

    sealed: dict[str, Any]
    hypothesis: dict[str, Any]


_NO_ANSWER = {"standing": "open", "verdict": None}
"""The answer that stands in for the missing one of a sweep that was killed."""
_COLUMNS = (
    "run_id",
    "hypothesis_id",
    "seal",
    "basis",
    "change",
    "attempt",
    "origin",
    "continues",
    "leniency",
)


def _latest_records(results: Results) -> Iterator[_Record]:
    """Yield each attempt's last record, newest first. Going back to an earlier one would be a free second try."""
    continued: set[tuple[str, str]] = set()
    for run_id in reversed(results.run_ids()):
        is_recent = drift.is_recent(results.manifest(run_id).started_at)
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
                **row,
                standing=answer["standing"],
                verdict=answer["verdict"],
                has_runs=has_runs,
                is_recent=is_recent,
            )


def look_up(
    results: Results, questions: Sequence[Question], *, run_id: str, fresh: bool, retest: bool
) -> tuple[list[Verdict], list[QuestionAttempt]]:
    """Return the verdicts that stand, and an attempt for each other question.

    Without `retest`, a verdict also stands if only the workspace or the options have moved on.
    """
    history = _History(results, questions)
    settled, attempts = [], []
    for question in questions:
        last = None if fresh else history.answer(question, retest=retest)
        if last and last.standing == "settled" and _needs_review(last, question):
            last = (
                last._replace(standing="open")
                if (last.seal, last.hypothesis_id) == (question.seal, question.id)
                else None
            )
            attempt = history.attempt(question, last, run_id)
            attempts.append(attempt.model_copy(update={"is_only_judged": bool(last)}))
        elif last and last.standing == "settled":
            settled.append((question, last, history.changes(last, question)))
        else:
            attempts.append(history.attempt(question, last, run_id))
    return list(_kept_verdicts(results, settled)), attempts


def causes(attempts: Sequence[QuestionAttempt]) -> list[str]:
    """Return a sentence for each of the commonest reasons to measure again."""
    found = Counter(attempt.cause for attempt in attempts if attempt.cause)
    return [
        f"Measuring {count(n, 'hypothesis', 'hypotheses')} again, {why}." for why, n in found.most_common(3)
    ]


class _History:
    """An index of earlier sweeps. With one record for each question, a year takes no more memory than a night."""

    def __init__(self, results: Results, questions: Sequence[Question]) -> None:
        self._results = results
        self._asked: dict[str, dict[str, dict[str, str]]] = {}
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
            if record.verdict in ("failed", "incorrect"):
                self._failed.update(dict.fromkeys((record.basis, record.change), record.run_id))

    def answer(self, question: Question, *, retest: bool) -> _Record | None:
        found, before = self._answers.get(question.id), self._last_asked.get(question.id)
        if not (found or retest) and before and self._still_answers(before, question):
            found = before
        return None if found is None or _has_expired(found, question) else found

    def _as_asked(self, record: _Record) -> _Asked:
        if record.run_id not in self._asked:
            columns = ["hypothesis_id", *_Asked._fields]
            rows = self._results.table([record.run_id], "questions", records.QUESTIONS, columns).to_pylist()
            wanted = (row for row in rows if self._last_asked[row["hypothesis_id"]].run_id == record.run_id)
            self._asked[record.run_id] = {row["hypothesis_id"]: row for row in wanted}
        row = self._asked[record.run_id][record.hypothesis_id]
        return _Asked(*(json.loads(row[name]) for name in _Asked._fields))

    def _still_answers(self, record: _Record, question: Question) -> bool:
        if (record.standing, record.change) != ("settled", question.change):
            return False
        then, now = self._as_asked(record), question.hypothesis
        # Another folder or another ref is another baseline, and not a later state of the same one.
        place = then.hypothesis.get("workspace", "."), then.hypothesis.get("baseline", {}).get("gitRef")
        return place == (now.workspace, now.baseline.git_ref) and drift.has_only_moved_on(
            then.sealed, json.loads(canonical(question.sealed))
        )

    def changes(self, record: _Record, question: Question) -> str:
        """Describe what has changed since the record. Under another seal, it must be the last one of its id."""
        if record.seal == question.seal:
            return ""
        found = drift.differences(self._as_asked(record).sealed, json.loads(canonical(question.sealed)))
        return ", ".join(dict.fromkeys(found))

    def _cause(self, question: Question, before: _Record) -> str | None:
        if changes := self.changes(before, question):
            return f"after a change to {changes}"
        return f"since {drift.EXPIRED}" if _has_expired(before, question) else None

    def attempt(self, question: Question, last: _Record | None, run_id: str) -> QuestionAttempt:
        failed_in = self._failed.get(question.basis) or self._failed.get(question.change)
        before, same_inputs = self._last_asked.get(question.id), question.basis in self._failed
        new = QuestionAttempt(
            question=question,
            number=max(self._tried[question.id], self._tried[question.change]) + 1,
            origin=run_id,
            cause=self._cause(question, before) if before else None,
            failure=EarlierFailure(run_id=failed_in, same_inputs=same_inputs) if failed_in else None,
        )
        if last is None or last.standing not in ("open", "screened"):
            return new
        continues = (*last.continues, *([last.run_id] if last.has_runs else []))
        number = last.attempt if continues else max(last.attempt, new.number)
        return new.model_copy(
            update={"number": number, "origin": last.origin, "continues": continues, "cause": None}
        )


def _needs_review(record: _Record, question: Question) -> bool:
    return record.verdict in ("winner", "suspect") and record.leniency != question.leniency


def _has_expired(record: _Record, question: Question) -> bool:
    return drift.uses_network(question.hypothesis) and not record.is_recent


def _answers(record: _Record, question: Question) -> bool:
    if record.standing == "settled":
        return record.seal == question.seal
    return record.hypothesis_id == question.id and (
        record.seal == question.seal or record.standing == "screened"
    )


def _kept_verdicts(results: Results, settled: Sequence[tuple[Question, _Record, str]]) -> Iterable[Verdict]:
    stored = {
        (run_id, verdict.provenance.seal): verdict
        for run_id in {record.run_id for _, record, _ in settled}
        for verdict in as_verdicts(results.verdicts(run_id))
    }
    for question, record, changes in settled:
        verdict = stored[record.run_id, record.seal]
        stale = [f"It was not measured again after a change to {changes}."] if changes else []
        yield verdict.model_copy(
            update={
                "hypothesis_id": question.id,
                "description": question.hypothesis.description,
                "action": verdict.action.replace(f"export {verdict.hypothesis_id}", f"export {question.id}"),
                "warnings": tuple(dict.fromkeys((*question.warnings, *verdict.warnings, *stale))),
            }
        )
