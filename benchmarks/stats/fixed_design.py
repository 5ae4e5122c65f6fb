"""The best fixed design: r screening reps, the top k, n fresh reps, t-tests with Holm's correction at 5%.

It has every advantage that we could think of. It is tuned on the true effects, over all r, k and n, r = 0
and n = 2 included. Its tests are one-sided with pooled variance, and it never sees drift, load or a
seed's effect. With a shared baseline, screening ranks the candidates without the baseline's noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from noises import Floats, Noise
from scipy.special import stdtr

MOST_SCREENING = 16
MOST_FRESH = 48


@dataclass(frozen=True, order=True)
class Design:
    runs: int
    r: int
    k: int
    n: int


class DesignSearch:
    """Simulates the designs on one queue. With `shared`, a round has one baseline run for all."""

    def __init__(
        self, noise: Noise, real: Sequence[float], size: int, *, shared: bool, sweeps: int = 4000
    ) -> None:
        self._sample, self._size, self._shared, self._sweeps = noise.sample, size, shared, sweeps
        self._rng = np.random.default_rng(size)
        self._spreads = np.array([1.0] * len(real) + [*islice(cycle(noise.spreads), size - len(real))])
        self._ranks = self._screen([*real, *[0.0] * (size - len(real))], len(real))
        self._p_values = self._test(real)

    def _runs(self, effects: Sequence[float], reps: int) -> Floats:
        """Indexed by rep, sweep and arm."""
        arms = [self._sample(self._rng, effect, reps * self._sweeps) for effect in effects]
        return np.stack(arms, axis=1).reshape(reps, self._sweeps, len(effects))

    def _screen(self, effects: Sequence[float], real: int) -> list[Floats]:
        """For each r, how many candidates rank above each real one."""
        totals = self._rng.random((self._sweeps, self._size)) * 1e-9  # Breaks ties.
        ranks = []
        for _ in range(MOST_SCREENING + 1):
            ranks.append((totals[:, None, :] > totals[:, :real, None]).sum(axis=2))
            totals += self._runs(effects, 1)[0] * self._spreads
            if not self._shared:
                totals -= self._runs([0.0] * self._size, 1)[0]
        return ranks

    def _test(self, real: Sequence[float]) -> dict[int, Floats]:
        ours = self._runs(real, MOST_FRESH)
        theirs = self._runs([0.0] * (1 if self._shared else len(real)), MOST_FRESH)
        p_values = {}
        for n in range(2, MOST_FRESH + 1):
            error = np.sqrt((ours[:n].var(axis=0, ddof=1) + theirs[:n].var(axis=0, ddof=1)) / n)
            gain = ours[:n].mean(axis=0) - theirs[:n].mean(axis=0)
            p_values[n] = stdtr(2 * n - 2, -gain / (error + 1e-12))
        return p_values

    def power(self, r: int, k: int, n: int) -> float:
        """The share of the real effects that the design names."""
        p_values = np.sort(np.where(self._ranks[r] < k, self._p_values[n], 1.0), axis=1)
        remaining = np.maximum(1, k - np.arange(p_values.shape[1]))
        return float(np.logical_and.accumulate(p_values <= 0.05 / remaining, axis=1).mean())

    def cost(self, r: int, k: int, n: int) -> int:
        if self._shared:
            return r * (self._size + 1) + n * (k + 1)
        return 2 * (r * self._size + n * k)

    def cheapest(self, power: float) -> Design | None:
        best = None
        for r, ranks in enumerate(self._ranks):
            for k in range(1, self._size + 1):
                if best and self.cost(r, k, 2) >= best.runs:
                    break
                if (ranks < k).mean() < power:
                    continue
                for n in range(2, MOST_FRESH + 1):
                    if best and self.cost(r, k, n) >= best.runs:
                        break
                    if self.power(r, k, n) >= power:
                        best = Design(self.cost(r, k, n), r, k, n)
        return best
