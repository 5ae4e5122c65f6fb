"""The choice of the rounds that run next, within the budget."""

import math
import time

from research import stats
from research._util.base_model import Frozen
from research.budget.runs import RunMeter
from research.errors import OverBudget
from research.execution.run import SandboxResult
from research.sweep.evidence import gather
from research.sweep.session import Sweep

OVERHEAD_S = 0.02
"""The approximate time that the harness adds to a run, outside its sandbox."""
PILOT = "pilot"
"""The stage of baseline runs that are compared with no treatment."""


class PlannedRound(Frozen):
    index: int
    group: str
    stage: str
    seed: int
    arms: tuple[str | None, ...]
    levels: dict[str, float] = {}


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
    )
    if allowance.needs_pilot and rounds:
        first = rounds[0]
        pilot = PlannedRound(index=first.index, group=first.group, stage=PILOT, seed=first.seed, arms=(None,))
        return Rounds(items=(pilot,))
    return Rounds(items=tuple(PlannedRound.model_validate(each, from_attributes=True) for each in rounds))


class RunBudget:
    """The number of runs that `--max-runs`, `--max-time` and the ledger allow."""

    def __init__(self, sweep: Sweep, started: float, slots: int, meter: RunMeter) -> None:
        self._meter = meter
        self._by_ledger: int | None = None
        self._without_ledger: int | None = None
        self._max_runs = sweep.options.max_runs
        self._deadline = started + (sweep.options.max_time or math.inf)
        self._busy = 0.0
        self._slots = slots
        self.runs = 0

    def spend(self, result: SandboxResult) -> None:
        self.runs += 1
        self._busy += result.elapsed_s

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def allowance(self) -> RunAllowance:
        bounds = [] if self._max_runs is None else [self._max_runs - self.runs]
        if self.out_of_time:
            bounds.append(0)
        elif self._deadline < math.inf and self.runs:
            seconds_each = self._busy / self.runs / self._slots + OVERHEAD_S
            bounds.append(int((self._deadline - time.monotonic()) / seconds_each))
        self._without_ledger = min(bounds, default=None)
        affordable = 0 if self._meter.refusal else self._meter.affordable()
        self._by_ledger = (
            affordable if affordable is not None and affordable < min(bounds, default=math.inf) else None
        )
        if self._by_ledger is not None:
            bounds.append(self._by_ledger)
        return RunAllowance(
            runs=min(bounds, default=None), needs_pilot=self._deadline < math.inf and not self.runs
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
