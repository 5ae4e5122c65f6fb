"""Runs many simulated sweeps of one queue, and counts what went right and wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

import numpy as np
from noises import Noise

from research.stats import Candidate, Measure, Round, Sample, Settings, conclude, simulate
from research.stats.simulation import drive


@dataclass
class Tally:
    sweeps: int = 0
    runs: int = 0
    watch_runs: int = 0
    false_winners: int = 0
    """Sweeps that named any."""
    false_losers: int = 0
    intervals: int = 0
    covered: int = 0
    ratios: int = 0
    ratios_covered: int = 0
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
    """The `real` effects are hidden at random places among candidates that do nothing. Watching is off."""
    settings = {"watch_runs": 0} | settings
    rng, total = np.random.default_rng([seed, size, len(real)]), Tally(sweeps=sweeps)
    for _ in range(sweeps):
        effects = rng.permutation([*real, *[0.0] * (size - len(real))]).tolist()
        draw = noise.draw(effects, rng)
        result = simulate(draw, size, int(rng.integers(2**31)), higher_is_better=noise.sign > 0, **settings)
        for effect, ends in zip(effects, result.ratios, strict=True):
            if ends and noise.level:
                total.ratios += 1
                total.ratios_covered += (
                    ends[0] <= 1 + noise.sign * effect * noise.unit / noise.level <= ends[1]
                )
        rows = list(zip(effects, result.verdicts, result.intervals, strict=True))
        total.runs += result.runs
        total.watch_runs += result.watch_runs
        total.false_winners += any(verdict == "winner" and effect <= 0 for effect, verdict, _ in rows)
        total.false_losers += any(verdict == "loser" and effect >= 0 for effect, verdict, _ in rows)
        for effect, verdict, (lower, upper) in rows:
            total.intervals += 1
            total.covered += lower <= effect * noise.unit <= upper
            total.contradictions += (lower > 0, upper < 0) != (verdict == "winner", verdict == "loser")
            total.real += effect > 0
            total.found += effect > 0 and verdict == "winner"
    return total


def tally_scenarios(times: Sequence[float], spreads: Sequence[float], sweeps: int) -> Tally:
    """One change that multiplies each scenario's log-normal time. `spreads` are the sigmas."""
    rng, total, truth = np.random.default_rng(len(times)), Tally(sweeps=sweeps), geometric_mean(times)
    measures = tuple(Measure(str(n), "ms", higher_is_better=False) for n in range(len(times)))
    sizes = 10.0 ** np.arange(len(times))

    def run(arm: str | None, _: Round) -> Sample:
        return tuple((sizes * (times if arm else 1) * rng.lognormal(0, spreads)).tolist())

    for seed in range(sweeps):
        candidates, runs = drive(
            [Candidate("change", "all", measures)], Settings(watch_runs=0), run, seed=seed
        )
        found = conclude(candidates, Settings(watch_runs=0), seed=seed)["change"]
        assert found.overall
        total.runs += runs
        total.false_winners += found.outcome == "winner" and round(truth, 9) >= 1
        total.real += round(truth, 9) < 1
        total.found += found.outcome == "winner" and round(truth, 9) < 1
        total.ratios += 1
        total.ratios_covered += (
            (found.overall.ratio_lower or 0) <= truth <= (found.overall.ratio_upper or np.inf)
        )
    return total
