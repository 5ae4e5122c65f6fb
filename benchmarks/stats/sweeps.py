"""Runs many simulated sweeps of one queue, and counts what went right and wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from noises import Noise

from research.stats import simulate


@dataclass
class Tally:
    sweeps: int = 0
    runs: int = 0
    false_winners: int = 0
    """Sweeps that named any."""
    false_losers: int = 0
    intervals: int = 0
    covered: int = 0
    contradictions: int = 0
    real: int = 0
    found: int = 0

    @property
    def power(self) -> float:
        return self.found / self.real

    @property
    def mean_runs(self) -> float:
        return self.runs / self.sweeps


def tally(
    noise: Noise, real: Sequence[float], size: int, sweeps: int, *, seed: int = 0, **settings: Any
) -> Tally:
    """The `real` effects are hidden at random places among candidates that do nothing."""
    rng, total = np.random.default_rng([seed, size, len(real)]), Tally(sweeps=sweeps)
    for _ in range(sweeps):
        effects = rng.permutation([*real, *[0.0] * (size - len(real))]).tolist()
        result = simulate(noise.draw(effects, rng), size, int(rng.integers(2**31)), **settings)
        rows = list(zip(effects, result.verdicts, result.intervals, strict=True))
        total.runs += result.runs
        total.false_winners += any(verdict == "winner" and effect <= 0 for effect, verdict, _ in rows)
        total.false_losers += any(verdict == "loser" and effect >= 0 for effect, verdict, _ in rows)
        for effect, verdict, (lower, upper) in rows:
            total.intervals += 1
            total.covered += lower <= effect * noise.unit <= upper
            total.contradictions += (lower > 0, upper < 0) != (verdict == "winner", verdict == "loser")
            total.real += effect > 0
            total.found += effect > 0 and verdict == "winner"
    return total
