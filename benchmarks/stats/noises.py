"""Kinds of noise, each with mean 0 and standard deviation 1, so that an effect of 2 means the same in all."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Sampler: TypeAlias = Callable[[np.random.Generator, float, int], Floats]
"""Values of an arm whose true mean gain is the given effect."""


def normal(rng: np.random.Generator, effect: float, size: int) -> Floats:
    return rng.normal(effect, 1, size)


def long_tailed(rng: np.random.Generator, effect: float, size: int) -> Floats:
    """Log-normal timings (sigma 0.75), negated because higher is better."""
    mean = math.exp(0.75**2 / 2)
    return effect + (mean - rng.lognormal(0, 0.75, size)) / (mean * math.sqrt(mean**2 - 1))


def heavy_tailed(rng: np.random.Generator, effect: float, size: int) -> Floats:
    """Student's t with three degrees of freedom."""
    return effect + rng.standard_t(3, size) / math.sqrt(3)


def spiky(rng: np.random.Generator, effect: float, size: int) -> Floats:
    """One run in twenty stalls for ten times the usual spread."""
    stalls = 10 * ((rng.random(size) < 0.05) - 0.05)
    return effect + (rng.normal(0, 1, size) - stalls) / math.sqrt(1 + 100 * 0.05 * 0.95)


def coarse(rng: np.random.Generator, effect: float, size: int) -> Floats:
    """Rounded to steps of 1.5 standard deviations."""
    return 1.5 * np.round(rng.normal(effect, 0.9, size) / 1.5)


def pass_fail(rate: float) -> Sampler:
    """Unscaled zeros and ones. The effect must leave the pass rate at most 1."""
    sd = math.sqrt(rate * (1 - rate))
    return lambda rng, effect, size: (rng.random(size) < rate + effect * sd).astype(np.float64)


@dataclass(frozen=True)
class Noise:
    name: str
    sample: Sampler
    unit: float = 1.0
    """The true gain of an effect of 1."""
    largest_effect: float = math.inf
    drift: float = 0.0
    """The step of a random walk, and the size of a steady trend, per run."""
    memory: float = 0.0
    """How much of a run's noise carries over to the next, as on a busy machine."""
    seeded: float = 0.0
    """The standard deviation of what a round's seed adds to all of its arms."""
    spreads: Sequence[float] = (1.0,)
    """Candidates that do nothing take turns to have these multiples of the baseline's noise."""
    idle: Sampler | None = None
    """The noise of candidates that do nothing, if it is not the baseline's."""
    level: float = 0.0
    """The baseline's mean, which makes a quantity positive."""
    sign: int = 1
    """-1 for a quantity of which less is better."""
    scaled_by_seed: float = 0.0
    """The standard deviation of the log of a factor that a round's seed gives all of its arms."""

    def draw(self, effects: Sequence[float], rng: np.random.Generator) -> Callable[[int | None, int], float]:
        def stream(sample: Sampler, effect: float) -> Iterator[float]:
            while True:
                yield from sample(rng, effect, 64).tolist()

        streams = {effect: stream(self.sample, effect) for effect in {0.0, *effects}}
        idle, steps = stream(self.idle or self.sample, 0.0), stream(normal, 0.0)
        machine, load, seeds = 0.0, next(steps), dict[int, float]()

        def draw(candidate: int | None, round_index: int) -> float:
            nonlocal machine, load
            if self.drift:
                machine += self.drift * (next(steps) - 1)
            if (self.seeded or self.scaled_by_seed) and round_index not in seeds:
                seeds[round_index] = next(steps)
            if candidate is None or effects[candidate]:
                value = next(streams[0.0 if candidate is None else effects[candidate]])
            else:
                value = next(idle) * self.spreads[candidate % len(self.spreads)]
            if self.memory:
                effect = 0.0 if candidate is None else effects[candidate]
                load = self.memory * load + math.sqrt(1 - self.memory**2) * (value - effect)
                value = effect + load
            seed = seeds.get(round_index, 0.0)
            factor = math.exp(self.scaled_by_seed * seed - self.scaled_by_seed**2 / 2)
            return factor * (self.level + self.sign * (value + machine + self.seeded * seed))

        return draw


def _stalls_rarely(rng: np.random.Generator, effect: float, size: int) -> Floats:
    return effect + rng.normal(1, 1, size) - 20 * (rng.random(size) < 0.05)


def proportional(name: str, sign: int, spread: float, shape: Sampler | None = None, **more: Any) -> Noise:
    """A positive quantity whose standard deviation is `spread` of its mean. By default it is log-normal."""
    level, sigma = 1 / spread, math.sqrt(math.log1p(spread**2))

    def sample(rng: np.random.Generator, effect: float, size: int) -> Floats:
        lognormal = rng.lognormal(-(sigma**2) / 2, sigma, size)
        factors = 1 + sign * spread * shape(rng, 0, size) if shape else lognormal
        return sign * ((level + sign * effect) * factors - level)

    return Noise(name, sample, level=level, sign=sign, **more)


def _counts(rng: np.random.Generator, effect: float, size: int) -> Floats:
    """Poisson counts about a mean of 2, which is left out. One in seven is zero."""
    return rng.poisson(2 + effect * math.sqrt(2), size) - 2.0


NORMAL = Noise("normal", normal)
PROMISED = (
    NORMAL,
    Noise("long-tailed", long_tailed),
    Noise("heavy-tailed", heavy_tailed),
    Noise("spiky", spiky),
    Noise("coarse", coarse),
    Noise("pass/fail, 10%", pass_fail(0.1), unit=0.3, largest_effect=3),
    Noise("pass/fail, 50%", pass_fail(0.5), unit=0.5, largest_effect=1),
    Noise("drifting", normal, drift=0.05),
    Noise("busy", normal, memory=0.6),
    Noise("seeded", normal, seeded=5),
    Noise("unequal variance", normal, spreads=(3, 1, 0.3, 1, 10, 1)),
)
POSITIVE = (
    proportional("times, 5%", -1, 0.05),
    proportional("times, 30%", -1, 0.3),
    proportional("rates, 30%", 1, 0.3),
    proportional("rates, 100%", 1, 1.0),
    proportional("times with stalls", -1, 0.2, spiky),
    proportional("times, scaled by the seed", -1, 0.05, scaled_by_seed=0.7),
    Noise("times, unequal variance", normal, spreads=(3, 1, 0.3, 1, 10, 1), level=50, sign=-1),
    Noise("rates, unequal variance", normal, spreads=(3, 1, 0.3, 1, 10, 1), level=50),
    Noise("counts with zeros", _counts, unit=math.sqrt(2), level=2),
)
ONE_ARM_SKEWED = (
    Noise("only the change is long-tailed", normal, idle=long_tailed),
    Noise("only the change is spiky", normal, idle=spiky),
    Noise("only the change stalls: 20 sd, 1 run in 20", normal, idle=_stalls_rarely),
)
