"""How a budget is split between searching and confirming."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from research import stats
from research.climb.budget import Budget

NOISY_SHARE = 0.08
"""The share of the budget that is kept for confirming noisy scores."""
_MOST_SHARE = 2 / 3
_FEWEST_TO_REPEAT = 6


@lru_cache
def fewest_rounds(attempt: int) -> int:
    """Return the rounds that it takes to confirm a difference that never varies."""
    steady = stats.simulate(
        lambda arm, _: float(arm is not None), 1, attempt=attempt, screening=False, watch_runs=0
    )
    return steady.reps[0]


@dataclass
class Pace:
    budget: Budget
    arms: int
    """The evaluations that a round of confirmation takes."""
    attempt: int
    affordable: Callable[[], float] = lambda: math.inf
    """Gives the further evaluations that the ledger allows."""
    was_bound_by_ledger: bool = False
    began: float = field(default_factory=time.monotonic)
    evaluation_s: float = 0
    """The mean duration of recent successful evaluations."""
    attempt_s: float = 0
    """The mean duration of writing recent programs."""
    _paused_at: float | None = None

    @property
    def elapsed(self) -> float:
        return (self._paused_at or time.monotonic()) - self.began

    def pause(self) -> None:
        self._paused_at = self._paused_at or time.monotonic()

    def resume(self) -> None:
        self.began, self._paused_at = time.monotonic() - self.elapsed, None

    @property
    def seconds_left(self) -> float:
        return (self.budget.wall_clock or math.inf) - self.elapsed

    @property
    def fewest_to_confirm(self) -> int:
        """The evaluations that a verdict needs."""
        return fewest_rounds(self.attempt) * self.arms

    @property
    def may_repeat(self) -> bool:
        return self.budget.most_evaluations >= _FEWEST_TO_REPEAT

    def evaluations_left(self, used: int) -> int:
        return int(min(self.budget.most_evaluations - used, self.affordable()))

    def _reserve(self, used: int, *, noisy: bool) -> int:
        """Return the evaluations to keep for the confirmation."""
        total = used + self.evaluations_left(used)
        if self.fewest_to_confirm > total * _MOST_SHARE:
            # No verdict fits, but one fresh round still gives an honest score.
            return self.arms if noisy and total >= _FEWEST_TO_REPEAT else 0
        return (
            max(self.fewest_to_confirm, min(int(total * NOISY_SHARE), 100 * self.arms))
            if noisy
            else self.fewest_to_confirm
        )

    def seconds_to_search(self, *, noisy: bool) -> float:
        whole = self.budget.wall_clock or 0
        needed = 1.5 * self.fewest_to_confirm * self.evaluation_s + 0.02 * min(whole, 50)
        if noisy:
            needed = max(needed, whole * NOISY_SHARE)
        return self.seconds_left - min(needed, whole * _MOST_SHARE) - self.evaluation_s

    def allows(self, used: int, in_flight: int, *, noisy: bool) -> bool:
        has_room = self.evaluations_left(used) - in_flight > self._reserve(used, noisy=noisy)
        self.was_bound_by_ledger = not has_room and self.affordable() < self.budget.most_evaluations - used
        return has_room and self.seconds_to_search(noisy=noisy) > self.attempt_s


def moving_mean(before: float, now: float) -> float:
    return 0.7 * before + 0.3 * now if before else now
