"""The choice of the rounds that run next, within the budget."""

import math
import time
from collections.abc import Iterable

from research import stats
from research._util.base_model import Frozen
from research.budget.runs import RunMeter
from research.errors import OverBudget
from research.execution.run import SandboxResult
from research.experiment import checks
from research.experiment.evidence import OVERHEAD_S
from research.sweep.evidence import SweepEvidence, gather
from research.sweep.review import Review
from research.sweep.session import Sweep

PILOT = "pilot"
"""The stage of baseline runs that are compared with no treatment."""


class PlannedRound(Frozen):
    index: int
    group: str
    stage: str
    seed: int
    arms: tuple[str | None, ...]
    levels: dict[str, float] = {}
    layout: int | None = None
    members: tuple[str, ...] = ()
    """The hypotheses that a round without treatments is for. By default, it is for its whole group."""


class Rounds(Frozen):
    items: tuple[PlannedRound, ...]


class RunAllowance(Frozen):
    runs: int | None
    needs_pilot: bool
    """True if one baseline rep must go first, to learn how many runs fit in the time."""


def next_rounds(sweep: Sweep, allowance: RunAllowance) -> Rounds:
    record = gather(sweep)
    # With a fixed --seed, a later attempt would otherwise be confirmed on the seeds that chose it.
    later = max(attempt.number for attempt in sweep.attempts) - 1
    rounds = stats.next_rounds(
        record.candidates,
        record.settings,
        seed=sweep.seed + (later << 64),
        first_index=record.next_round,
        runs_left=allowance.runs,
        watch_for=record.watch_for,
    )
    if unchecked := _checks(sweep, record, rounds, allowance):
        return Rounds(items=unchecked)
    is_confirming = any(each.stage == "confirm" for each in rounds)
    if not is_confirming and (reviews := _reviews(sweep, record, allowance)):
        return Rounds(items=reviews)
    if allowance.needs_pilot and rounds:
        first = rounds[0]
        pilot = PlannedRound(index=first.index, group=first.group, stage=PILOT, seed=first.seed, arms=(None,))
        return Rounds(items=(pilot,))
    return Rounds(items=tuple(PlannedRound.model_validate(each, from_attributes=True) for each in rounds))


def _checks(
    sweep: Sweep, record: SweepEvidence, rounds: Iterable[stats.Round], allowance: RunAllowance
) -> tuple[PlannedRound, ...]:
    """Return the checks that must come before these rounds: the baselines' and, once those pass, the treatments'."""
    planned = {name for each in rounds for name in each.arms}
    for arm in ("baseline", "treatment"):
        due = {
            subject: attempt.question
            for attempt in sweep.attempts
            if attempt.question.id in planned and (subject := attempt.check_subjects.get(arm))
            if not record.checks.get(subject)
        }
        if questions := list(due.values())[: allowance.runs]:
            return tuple(_check(q.group, q.id, is_baseline=arm == "baseline") for q in questions)
    return ()


def _check(group: str, name: str, *, is_baseline: bool, repeat: int = 0) -> PlannedRound:
    arms = (None if is_baseline else name,)
    return PlannedRound(index=repeat, group=group, stage=checks.STAGE, seed=0, arms=arms, members=(name,))


def _reviews(sweep: Sweep, record: SweepEvidence, allowance: RunAllowance) -> tuple[PlannedRound, ...]:
    """Return the runs that tell whether a winner's results differ from the baseline's by more than noise."""
    winners = stats.winners(record.candidates, record.settings)
    rounds: dict[object, PlannedRound] = {}
    for attempt in (each for each in sweep.attempts if each.question.id in winners):
        name, group = attempt.question.id, attempt.question.group
        for stage, seed, is_baseline in Review(sweep, attempt, record).findings.missing:
            if stage == checks.STAGE:
                subject = attempt.check_subjects["baseline"]
                rounds[subject] = _check(group, name, is_baseline=True, repeat=len(record.checks[subject]))
                continue
            key = group, stage, seed, (arm := None if is_baseline else name)
            new = PlannedRound(
                index=record.next_round + len(rounds), group=group, stage=stage, seed=seed, arms=(arm,)
            )
            shared = rounds.setdefault(key, new)
            rounds[key] = shared.model_copy(update={"members": (*shared.members, name)})
    cost = max(candidate.cost for candidate in record.candidates)
    return tuple(rounds.values())[: None if allowance.runs is None else max(0, allowance.runs // cost)]


class RunBudget:
    """The number of runs that `--max-runs`, `--max-time` and the ledger allow."""

    def __init__(self, sweep: Sweep, started: float, slots: int, meter: RunMeter) -> None:
        self._meter = meter
        self._by_ledger: int | None = None
        self._without_ledger: int | None = None
        self._max_runs = sweep.options.max_runs
        self._deadline = started + (sweep.options.max_time or math.inf)
        self._busy, self._timed = 0.0, 0
        self._slots = slots
        self.runs = self.watch_runs = 0

    def spend(self, result: SandboxResult, stage: str) -> None:
        self.runs += 1
        self.watch_runs += stage == "watch"
        if stage != checks.STAGE:  # Its time says nothing about that of other runs.
            self._busy, self._timed = self._busy + result.elapsed_s, self._timed + 1

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def allowance(self) -> RunAllowance:
        bounds = [] if self._max_runs is None else [self._max_runs - self.runs]
        if self.out_of_time:
            bounds.append(0)
        elif self._deadline < math.inf and self._timed:
            seconds_each = self._busy / self._timed / self._slots + OVERHEAD_S
            bounds.append(int((self._deadline - time.monotonic()) / seconds_each))
        self._without_ledger = min(bounds, default=None)
        affordable = 0 if self._meter.refusal else self._meter.affordable()
        self._by_ledger = (
            affordable if affordable is not None and affordable < min(bounds, default=math.inf) else None
        )
        if self._by_ledger is not None:
            bounds.append(self._by_ledger)
        return RunAllowance(
            runs=min(bounds, default=None), needs_pilot=self._deadline < math.inf and not self._timed
        )

    @property
    def stopped_by(self) -> OverBudget | None:
        return self._meter.refusal

    def refusal(self, sweep: Sweep) -> OverBudget | None:
        """Return the ledger's refusal if, after the last round, nothing else keeps the sweep from going on."""
        if self._by_ledger is None or not sweep.attempts:
            return None
        if not next_rounds(sweep, RunAllowance(runs=self._without_ledger, needs_pilot=False)).items:
            return None
        return self._meter.refusal or self._meter.shortfall(self._by_ledger + 1)
