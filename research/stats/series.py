"""From reported values to two series of numbers, one entry a round, in which higher is better.

Scores per case are paired by case and split between the stages. Scenarios are combined by weight, round
by round, and never pooled into one sample.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from research.stats.model import Candidate, Measure, Observation, Stage, Value

MIN_CASES_TO_SPLIT = 6
LARGEST = 1e60
"""Values beyond this count as this, and those below its inverse as zero, so that squared ratios exist."""


@dataclass(frozen=True, slots=True)
class Series:
    treatment: list[float]
    baseline: list[float]
    """The mean of each round's baseline reps."""
    cases: tuple[list[float], ...] = ()
    """For each measure in it that is scored by case, every case's mean gain."""

    @property
    def gains(self) -> list[float]:
        return [ours - theirs for ours, theirs in zip(self.treatment, self.baseline, strict=True)]


def mean(values: Sequence[float]) -> float:
    """Exact for a constant, which summing and dividing is not."""
    first = values[0]
    return first + sum([value - first for value in values]) / len(values)


def variance(values: Sequence[float]) -> float:
    centre = mean(values)
    return sum([(value - centre) ** 2 for value in values]) / (len(values) - 1)


def primaries(measures: Sequence[Measure]) -> list[int]:
    return [index for index, measure in enumerate(measures) if measure.primary]


@lru_cache(maxsize=64)
def _split(cases: frozenset[str]) -> Mapping[Stage, list[str]]:
    """A third screens and the rest confirms. Names alone decide, so a new seed cannot move a case."""
    ordered = sorted(cases, key=lambda case: hashlib.sha256(case.encode(errors="replace")).digest())
    if len(ordered) < MIN_CASES_TO_SPLIT:
        return {"screen": ordered, "confirm": ordered}
    cut = len(ordered) // 3
    return {"screen": ordered[:cut], "confirm": ordered[cut:]}


def shared_cases(values: Sequence[Value], stage: Stage | None) -> list[str]:
    scored = [frozenset(value) for value in values if isinstance(value, Mapping)]
    if len(scored) < len(values):
        return []
    shared = frozenset.intersection(*scored)
    return sorted(shared) if stage is None else _split(shared)[stage]


def score_in(value: Value, stage: Stage | None) -> float:
    """One number, from the cases of this stage or else from all."""
    return _score(value, shared_cases([value], stage))


def bounded(value: float) -> float:
    size = abs(value)
    if size > LARGEST:
        return math.copysign(LARGEST, value)
    return value if size * LARGEST > 1 else 0.0


def _score(value: Value, cases: Iterable[str]) -> float:
    if isinstance(value, Mapping):
        return mean([bounded(value[case]) for case in cases or value])
    return bounded(value)


def reps(seen: Observation, index: int, stage: Stage | None) -> list[float]:
    """The treatment's value and then the baseline's, on the cases of `stage` (all if None)."""
    values = [seen.treatment[index], *[sample[index] for sample in seen.baseline]]
    numbers = [bounded(value) for value in values if isinstance(value, (float, int))]
    if len(numbers) == len(values):
        return numbers
    cases = shared_cases(values, stage)
    return [_score(value, cases) for value in values]


def _case_gains(rounds: Sequence[Observation], index: int, stage: Stage | None, sign: int) -> list[float]:
    gains: dict[str, list[float]] = {}
    for seen in rounds:
        values = [seen.treatment[index], *[sample[index] for sample in seen.baseline]]
        for case in shared_cases(values, stage):
            ours, *theirs = (_score(value, [case]) for value in values)
            gains.setdefault(case, []).append(sign * (ours - mean(theirs)))
    return [mean(values) for values in gains.values()]


def series_of(candidate: Candidate, index: int, stage: Stage) -> Series:
    """One measure over the rounds of one stage. A candidate that was never screened keeps every case."""
    rounds = candidate.rounds(stage)
    sign = candidate.measures[index].sign
    part = stage if rounds and candidate.observations[0].stage == "screen" else None
    values = [reps(seen, index, part) for seen in rounds]
    by_case = rounds and not isinstance(rounds[0].treatment[index], (float, int))
    cases = _case_gains(rounds, index, part, sign) if by_case else []
    return Series(
        [sign * row[0] for row in values],
        [sign * (row[1] if len(row) == 2 else mean(row[1:])) for row in values],
        (cases,) if len(cases) > 1 else (),
    )


def weights(scenarios: Sequence[Sequence[float]]) -> list[float]:
    """What makes each scenario's values scale-free, and their sum an average.

    The scale is the mean magnitude of both arms: swapping the arms leaves it alone, so it cannot favour
    one, and it exists for a baseline whose mean is zero.
    """
    if len(scenarios) == 1:
        return [1.0]
    sizes = [mean([abs(value) for value in values]) for values in scenarios]
    return [1 / (size * len(sizes)) if size else 0.0 for size in sizes]


def combine(parts: Sequence[Series], factors: Sequence[float]) -> Series:
    if len(parts) == 1:
        return parts[0]

    def total(columns: Iterable[list[float]]) -> list[float]:
        return [sum(map(float.__mul__, factors, map(float, row))) for row in zip(*columns, strict=True)]

    return Series(
        total(part.treatment for part in parts),
        total(part.baseline for part in parts),
        tuple(
            [factor * gain for gain in gains]
            for part, factor in zip(parts, factors, strict=True)
            for gains in part.cases
        ),
    )


def min_effect(
    measures: Sequence[Measure], baselines: Sequence[float], factors: Sequence[float]
) -> float | None:
    """The gain that matters, on the scale of the combination. `baselines` are the scenarios' means."""
    deciding = [measures[index] for index in primaries(measures)]
    sizes = [
        measure.min_effect.absolute(baseline) * factor * len(deciding)
        for measure, baseline, factor in zip(deciding, baselines, factors, strict=True)
        if measure.min_effect
    ]
    return (mean(sizes) or None) if sizes else None
