"""Turns reported values into two series of numbers, one entry a round, in which higher is better.

Scores per case are paired by case and split between the stages. Scenarios are combined by weight, round
by round, and never pooled into one sample.
"""

import hashlib
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from research.stats.model import Candidate, Measure, Observation, Stage, Value

MIN_CASES_TO_SPLIT = 6
LARGEST = 1e60
"""The bound on values. Those below its inverse count as zero, so that squared ratios stay finite."""


@dataclass(frozen=True, slots=True)
class Series:
    treatment: list[float]
    baseline: list[float]
    """The mean of each round's baseline reps."""
    cases: tuple[list[float], ...] = ()
    """For each measure in it that is scored by case, every case's mean gain."""
    case_baselines: Sequence[float] = ()
    """The baseline's mean in each of those cases. Only the series of one measure has them."""
    scores: Collection[float] = ()
    """The distinct scores that its cases got, as they were reported."""

    @property
    def gains(self) -> list[float]:
        return [ours - theirs for ours, theirs in zip(self.treatment, self.baseline, strict=True)]


def mean(values: Sequence[float]) -> float:
    """Return the mean. Unlike a sum divided by a count, it is exact for a constant."""
    first = values[0]
    return first + sum([value - first for value in values]) / len(values)


def variance(values: Sequence[float]) -> float:
    centre = mean(values)
    return sum([(value - centre) ** 2 for value in values]) / (len(values) - 1)


def primaries(measures: Sequence[Measure]) -> list[int]:
    return [index for index, measure in enumerate(measures) if measure.primary]


@lru_cache(maxsize=64)
def _split(cases: frozenset[str]) -> Mapping[Stage, list[str]]:
    """Give a third of the cases to screening and the rest to confirmation, by name alone and not by seed."""
    ordered = sorted(cases, key=lambda case: hashlib.sha256(case.encode(errors="replace")).digest())
    if len(ordered) < MIN_CASES_TO_SPLIT:
        return {"screen": ordered, "confirm": ordered}
    cut = len(ordered) // 3
    return {"screen": ordered[:cut], "confirm": ordered[cut:]}


def shared_cases(values: Sequence[Value], stage: Stage | None) -> list[str]:
    scored = [value for value in values if isinstance(value, Mapping)]
    if len(scored) < len(values):
        return []
    shared = frozenset(scored[0]).intersection(*scored[1:])
    return sorted(shared) if stage is None else _split(shared)[stage]


def score_in(value: Value, stage: Stage | None) -> float:
    """Return a value as one number, from the cases of this stage or else from all."""
    return _scores([value], stage).arms[0]


def bounded(value: float) -> float:
    size = abs(value)
    if size > LARGEST:
        return math.copysign(LARGEST, value)
    return value if size * LARGEST > 1 else 0.0


class _Scores(NamedTuple):
    arms: list[float]
    cases: Sequence[str] = ()
    table: NDArray[np.float64] | None = None
    """A row for each arm, and a column for each of the cases that all have."""


def _means(table: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the `mean` of each row."""
    means: NDArray[np.float64] = table[:, 0] + (table - table[:, :1]).mean(axis=1)
    return means


def _scores(values: Sequence[Value], stage: Stage | None) -> _Scores:
    numbers = [bounded(value) for value in values if isinstance(value, (float, int))]
    if len(numbers) == len(values):
        return _Scores(numbers)
    if not (cases := shared_cases(values, stage)):
        alone = (value.values() if isinstance(value, Mapping) else [value] for value in values)
        return _Scores([mean(list(map(bounded, own))) for own in alone])
    table = np.array([list(map(v.__getitem__, cases)) for v in values if isinstance(v, Mapping)], float)
    table = table.clip(-LARGEST, LARGEST)
    table[abs(table) * LARGEST <= 1] = 0
    return _Scores(_means(table).tolist(), cases, table)


def _round(seen: Observation, index: int, stage: Stage | None) -> _Scores:
    return _scores([seen.treatment[index], *[sample[index] for sample in seen.baseline]], stage)


def reps(seen: Observation, index: int, stage: Stage | None) -> list[float]:
    """Return the treatment's value and then the baseline's, on the cases of `stage` (all if None)."""
    return _round(seen, index, stage).arms


def _by_case(rounds: Iterable[_Scores], sign: int) -> tuple[list[float], list[float]]:
    """Return each case's mean gain, and its baseline's mean."""
    tables = [(r.cases, r.table[0], _means(r.table[1:].T)) for r in rounds if r.table is not None]
    gains = _case_means([(cases, sign * (ours - theirs)) for cases, ours, theirs in tables])
    return gains, _case_means([(cases, sign * theirs) for cases, _, theirs in tables])


def _case_means(rows: Sequence[tuple[Sequence[str], NDArray[np.float64]]]) -> list[float]:
    if rows and all(cases == rows[0][0] for cases, _ in rows):
        means: list[float] = _means(np.array([row for _, row in rows]).T).tolist()
        return means
    by_case: dict[str, list[float]] = {}
    for cases, row in rows:
        for case, value in zip(cases, row.tolist(), strict=True):
            by_case.setdefault(case, []).append(value)
    return [mean(values) for values in by_case.values()]


def series_of(candidate: Candidate, index: int, stage: Stage) -> Series:
    """Return one measure's series in one stage. A candidate that was never screened keeps every case."""
    rounds = candidate.rounds(stage)
    sign = candidate.measures[index].sign
    part = stage if rounds and candidate.observations[0].stage == "screen" else None
    scores = [_round(seen, index, part) for seen in rounds]
    by_case = rounds and not isinstance(rounds[0].treatment[index], (float, int))
    cases, baselines = _by_case(scores, sign) if by_case else ([], [])
    tables = [table.ravel() for _, _, table in scores if table is not None]
    return Series(
        [sign * arms[0] for arms, _, _ in scores],
        [sign * (arms[1] if len(arms) == 2 else mean(arms[1:])) for arms, _, _ in scores],
        (cases,) if len(cases) > 1 else (),
        baselines,
        np.unique(np.concatenate(tables)).tolist() if tables else (),
    )


def weights(scenarios: Sequence[tuple[Sequence[float], Sequence[float]]]) -> list[float]:
    """Return the weights that make scenarios without a ratio scale-free, and their sum an average.

    The scale is the mean magnitude of the larger arm: swapping the arms leaves it alone, so it cannot favour
    one, and it exists for a baseline whose mean is zero.
    """
    if len(scenarios) == 1:
        return [1.0]
    sizes = [max(mean([abs(value) for value in arm]) for arm in arms) for arms in scenarios]
    return [1 / (size * len(sizes)) if size else 0.0 for size in sizes]


def combine(parts: Sequence[Series], factors: Sequence[float]) -> Series:
    if list(factors) == [1]:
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
