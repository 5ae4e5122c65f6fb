"""The translation of rounds into run specs, and of their results into stored rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from research._util.base_model import digest
from research._util.progress import say
from research.execution.batch import Batch
from research.execution.run import RunSpec, SandboxResult, Slot
from research.experiment import checks, layouts, returns
from research.experiment.preparation import staged
from research.store.writer import Writer
from research.sweep.attempts import QuestionAttempt
from research.sweep.evidence import ALTERED, CONFIRMING
from research.sweep.schedule import PlannedRound, RunBudget
from research.sweep.session import Sweep

_BASELINE_LINES = 25
"""A broken baseline blocks all its hypotheses, so this much of its output is shown at once."""


@dataclass(frozen=True)
class RoundRun:
    """A run spec, and the labels that its row gets."""

    spec: RunSpec
    round: PlannedRound
    hypothesis_id: str | None
    shared_by: tuple[str, ...]

    def row(self, run_id: str, result: SandboxResult) -> dict[str, Any]:
        return result.row(
            self.spec,
            run_id,
            hypothesis_id=self.hypothesis_id,
            arm="baseline" if self.hypothesis_id is None else "treatment",
            stage=self.round.stage,
            level=self.round.levels.get(self.hypothesis_id or ""),
            layout=self.round.layout,
            group=self.round.group,
            shared_by=self.shared_by,
        )


class RoundRuns:
    """The maker of each round's batch, which stores results and skips the runs that a failure made pointless."""

    def __init__(self, sweep: Sweep, writer: Writer, budget: RunBudget) -> None:
        self._sweep, self._writer, self.budget = sweep, writer, budget
        self._attempts = {attempt.question.id: attempt for attempt in sweep.attempts}
        self._groups: dict[str, list[QuestionAttempt]] = defaultdict(list)
        for attempt in sweep.attempts:
            self._groups[attempt.question.group].append(attempt)
        questions = [attempt.question for attempt in sweep.attempts]
        self._staged = staged(questions, witnesses=sweep.flow == "compare")
        self._unread = {question.id: set(question.changed_paths) for question in questions}
        """The changed files to watch. A treatment is left alone after a run that reads any of them."""
        self._failed: set[str] = set()
        self._without_baseline: set[str] = set()

    def batches(self, rounds: Sequence[PlannedRound]) -> Iterator[Batch]:
        """Make each round's batch when a host is free for it, so that it knows of the failures so far."""
        self._failed.clear()  # These rounds were planned from the store, which has the earlier failures.
        self._without_baseline.clear()
        return map(self._batch, rounds)

    def _batch(self, planned: PlannedRound) -> Batch:
        runs = list(self._runs(planned))
        rows: list[dict[str, Any]] = []

        def take(index: int, result: SandboxResult) -> None:
            self._note(runs[index], result)
            rows.append(runs[index].row(self._sweep.run_id, result))

        return Batch(
            [run.spec for run in runs],
            take,
            is_wanted=lambda index: self._is_useful(runs[index]),
            close=lambda: self._writer.add_reps(sorted(rows, key=lambda row: row["started_at"])),
            on_one_host=True,
        )

    def _note(self, run: RoundRun, result: SandboxResult) -> None:
        self.budget.spend(result, run.round.stage)
        if result.status == "failed" and run.hypothesis_id is None and run.round.stage not in ALTERED:
            output = f"{result.stdout_tail}\n{result.stderr_tail}".strip().splitlines()[-_BASELINE_LINES:]
            subject = "The baseline's check" if run.round.stage == checks.STAGE else "The baseline"
            say("\n  | ".join([f"{subject} {result.error}", *output]))
        if run.round.stage == returns.STAGE:  # A trace gives no metric, and its failure is nobody's fault.
            return
        for name in run.shared_by or [str(run.hypothesis_id)]:
            if not run.shared_by and not self._unread[name].isdisjoint(result.read or ()):
                self._unread[name].clear()
            metrics = self._attempts[name].question.hypothesis.metrics
            if result.status != "ok" or any(metric.name in result.unreadable for metric in metrics):
                (self._without_baseline if run.shared_by else self._failed).add(name)

    def _runs(self, planned: PlannedRound) -> Iterator[RoundRun]:
        if planned.stage == checks.STAGE:
            yield self._check(planned)
            return
        group = [attempt.question.id for attempt in self._groups[planned.group]]
        names = [name for name in planned.arms if name] or planned.members or group
        # A treatment that fails during this round still needs the round's baseline, to take the blame.
        members = [name for name in names if name not in self._failed and name not in self._without_baseline]
        # By scenario first, so that the runs to be compared are close in time.
        for number in range(self._n_scenarios(planned)):
            for position, name in enumerate(planned.arms):
                if served := [name] if name else members:
                    yield self._run(planned, position, number, [self._attempts[n] for n in served])

    def _is_useful(self, run: RoundRun) -> bool:
        served = run.shared_by or [run.hypothesis_id]
        return run.hypothesis_id not in self._failed and not self._without_baseline.issuperset(served)

    def size(self, rounds: Sequence[PlannedRound]) -> int:
        return sum(len(planned.arms) * self._n_scenarios(planned) for planned in rounds)

    def _n_scenarios(self, planned: PlannedRound) -> int:
        design = self._groups[planned.group][0].question.design
        if planned.stage == checks.STAGE:
            return 1
        return len((design.for_confirmation() if planned.stage in CONFIRMING else design).scenarios)

    def _check(self, planned: PlannedRound) -> RoundRun:
        (name,), (owner,) = planned.arms, planned.members
        question, arm = self._staged[owner], "treatment" if name else "baseline"
        spec = checks.spec(
            question,
            question.treatment if name else question.baseline,
            name=f"{owner} {arm}",
            subject=self._attempts[owner].check_subjects[arm],
            series=self._sweep.series,
            repeat=planned.index,
        )
        return RoundRun(spec, planned, name, () if name else (owner,))

    def _run(
        self, planned: PlannedRound, position: int, scenario_number: int, attempts: Sequence[QuestionAttempt]
    ) -> RoundRun:
        name = planned.arms[position]
        question = self._staged[attempts[0].question.id]
        if planned.stage in CONFIRMING:
            question = question.for_confirmation()
        hypothesis, side = question.hypothesis, question.treatment if name else question.baseline
        if planned.layout is not None:
            side = layouts.padded(side, attempts[0].padded_files, planned.layout)
        scenario = hypothesis.scenarios[scenario_number]
        wanted = dict.fromkeys(metric.name for a in attempts for metric in a.question.hypothesis.metrics)
        owner = question.id if len(attempts) == 1 else "shared"
        spec = question.timed_run(
            side,
            keeps_output=planned.stage in CONFIRMING and planned.layout is None,
            name=f"{owner} {'treatment' if name else 'baseline'}, {scenario.id}, {planned.stage} round {planned.index}",
            subject=digest(
                [name, planned.stage, planned.layout, [(a.question.basis, a.origin) for a in attempts]]
            ),
            slot=Slot(series=self._sweep.series, round=planned.index, position=position, seed=planned.seed),
            scenario=scenario,
            metrics=tuple(wanted),
            watch_command=any(self._unread[attempt.question.id] for attempt in attempts),
            **(returns.procedure(question) if planned.stage == returns.STAGE else {}),
        )
        return RoundRun(spec, planned, name, () if name else tuple(a.question.id for a in attempts))
