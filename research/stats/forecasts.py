"""Forecasts what a queue will cost and be able to find, from simulated sweeps with the measured noise.

It assumes one shared baseline, changes that are as noisy as the baseline, and about one real gain in ten.
A short queue is simulated, and each further candidate costs about what a useless one does.
"""

import math
import random
from dataclasses import asdict, dataclass
from statistics import fmean, geometric_mean, quantiles
from typing import Any

from research.stats.interval import look_level, t_quantile
from research.stats.levels import attempt_factor
from research.stats.model import MIN_ROUNDS, Settings, Threshold
from research.stats.noise import Noise
from research.stats.screen import SOUGHT
from research.stats.simulation import Simulation, simulate

POWER = 0.9
PILOT = 20
"""The most candidates in a simulated sweep."""
WORK = 6000
"""The simulated runs that a forecast may take. It counts runs, not time, so that it repeats."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    detectable: float | None
    """The smallest gain that is named nine times in ten, in the metric's unit. None if no win is possible."""
    detectable_at_limit: float | None
    """About the smallest gain that a `minEffect` can ask for within the limit of reps."""
    reps_low: int
    """The reps of all arms, including the baseline, in a lucky sweep with no real gain."""
    reps_typical: int
    """The reps in a typical sweep with a few gains that are just detectable."""
    reps_high: int
    """The reps that nine in ten such sweeps stay within."""


class _Pilot:
    """Simulated sweeps in which the first `real` candidates gain something."""

    def __init__(
        self, noise: Noise, size: int, settings: Settings, wanted: float | None, attempt: int
    ) -> None:
        self._noise, self._rng = noise, random.Random(0)
        own = {"min_effect": wanted, "attempt": attempt, "confirming": True, "watch_runs": 0}
        self._options: dict[str, Any] = asdict(settings) | own
        self.size, self.real = size, max(1, size // 10)

    def sweep(self, gain: float) -> Simulation:
        noise, rng = self._noise, self._rng
        shared = math.sqrt(max(0.0, noise.sd**2 - noise.paired_sd**2)) if noise.pairing_helps else 0.0
        levels: dict[int, float] = {}

        def draw(candidate: int | None, round_index: int) -> float:
            value = levels.setdefault(round_index, rng.gauss(0, shared)) + rng.gauss(0, noise.usual_sd)
            if rng.random() * 2 * noise.n_rounds < len(noise.spikes):
                value -= abs(rng.choice(noise.spikes))
            return value + gain if candidate is not None and candidate < self.real else value

        return simulate(draw, self.size, rng.getrandbits(31), **self._options)


def _at_limit(noise: Noise, settings: Settings, real: int, attempt: int) -> float:
    n = max(MIN_ROUNDS, settings.last_round)
    level = settings.alpha * min(0.5, attempt_factor(attempt) / real)
    tail = look_level(level, n, only_look=settings.reps is not None)
    errors = t_quantile(tail, 2 * n - 2) + t_quantile(1 - POWER, 2 * n - 2)
    return errors * noise.paired_sd * math.sqrt(2 / n)


def forecast(
    noise: Noise,
    n_candidates: int,
    settings: Settings,
    *,
    min_effect: Threshold | None = None,
    attempt: int = 1,
) -> Forecast:
    if n_candidates < 1:
        raise ValueError(f"a forecast takes at least one candidate, not {n_candidates!r}")
    wanted = min_effect.absolute(noise.mean) if min_effect else None
    pilot = _Pilot(noise, min(n_candidates, PILOT), settings, wanted, attempt)
    limit = _at_limit(noise, settings, pilot.real, attempt)
    gain = max(limit, min(SOUGHT * noise.paired_sd, wanted or math.inf)) or 1.0
    idle = [pilot.sweep(0.0)]
    idle += [pilot.sweep(0.0) for _ in range(min(20, WORK // 6 // idle[0].runs))]
    runs: list[int] = []
    tried: list[float] = []
    while len(runs) < 2 or (sum(runs) < WORK and len(runs) < 200):
        result = pilot.sweep(gain)
        found = result.verdicts[: pilot.real].count("winner") / pilot.real
        runs.append(result.runs)
        tried.append(gain)
        # A staircase that settles where the share found equals the power.
        gain *= math.exp(0.25 * (POWER - found))
    # At most: in a longer queue the noise is better known, so candidates are dropped sooner.
    further = (n_candidates - pilot.size) * fmean(reps for result in idle for reps in result.reps)
    low = sorted(result.runs for result in idle)[len(idle) // 10]
    deciles = quantiles(runs, n=10, method="inclusive")
    possible = settings.last_round >= MIN_ROUNDS
    detectable = geometric_mean(tried[len(tried) // 3 :]) if noise.paired_sd else 0.0
    return Forecast(
        detectable=detectable if possible else None,
        detectable_at_limit=min(limit, detectable) if possible else None,
        reps_low=round(min(low, deciles[0]) + 0.7 * further),
        reps_typical=round(deciles[4] + 0.85 * further),
        reps_high=round(deciles[8] + further),
    )
