"""The review of a would-be winner's stored runs: its output, and all else that can make it a suspect."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from research.experiment import returns, suspicions
from research.experiment.questions import Question
from research.experiment.samples import Rep
from research.experiment.suspicions import Suspicion
from research.sweep.attempts import QuestionAttempt
from research.sweep.evidence import StoredRound, SweepEvidence, baselines, with_texts
from research.sweep.session import Sweep


@dataclass
class Review:
    sweep: Sweep
    attempt: QuestionAttempt
    record: SweepEvidence

    @cached_property
    def _question(self) -> Question:
        return self.attempt.question.for_confirmation()

    @property
    def _rounds(self) -> Sequence[StoredRound]:
        return self.record.rounds[self._question.id]

    @cached_property
    def _runs(self) -> dict[str, list[dict[str, Any]]]:
        """Each arm's runs with their output. A padded build is another program, so its runs are left out."""
        rounds = [
            each for each in self._rounds if each.stage in ("confirm", "watch", "repeat", returns.STAGE)
        ]
        reps: dict[str, list[Rep]] = {
            "treatment": [r.treatments.get(self._question.id, {}) for r in rounds],
            "baseline": baselines(rounds),
        }
        runs = {}
        for arm, own in reps.items():
            checked = self.record.checks.get(self.attempt.check_subjects.get(arm, ""), ())
            rows = chain((row for rep in own for row in rep.values()), checked)
            runs[arm] = with_texts(self.sweep, rows)
        return runs

    @cached_property
    def findings(self) -> suspicions.RunFindings:
        question, runs = self._question, self._runs
        traces = returns.can_be_traced(question, question.treatment)
        return suspicions.of_runs(question.design, runs["treatment"], runs["baseline"], traces=traces)

    def suspicion(self) -> Suspicion | None:
        question = self._question
        own = (row for each in self._rounds for row in each.treatments.get(question.id, {}).values())
        read = {path for row in own for path in row["read"] or ()}
        in_code = chain(
            suspicions.of_code(question, question.treatment),
            suspicions.of_protected(question, question.treatment, read),
        )
        return next(in_code, None) or self.findings.suspicion
