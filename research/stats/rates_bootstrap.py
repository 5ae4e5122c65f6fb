"""The mean of dataset means, with an interval that resamples tasks within datasets.

The tasks of a dataset are taken as independent draws of a bounded value, and nothing else is assumed.
Resampling gives them exponential weights (the Bayesian bootstrap). Alone, that knows nothing of the kinds of
task that a small sample missed, so each end of the interval also weighs in one unseen task of the worst
possible value. In one dataset, passes and failures then give the Clopper-Pearson interval, and their paired
differences give the exact McNemar test.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeAlias, TypeVar

import numpy as np

from research.stats.pooled import Floats

T = TypeVar("T")
Datasets: TypeAlias = Sequence[Sequence[float]]
RESAMPLES = 19_999


@dataclass(frozen=True)
class Resampled:
    lows: Floats
    highs: Floats
    """The draws of the upper end. Like `lows`, they are sorted from the outside in."""

    def interval(self, alpha: float) -> tuple[float, float]:
        rank = int(alpha / 2 * (len(self.lows) + 1)) - 1
        return float(self.lows[rank]), float(self.highs[rank])

    def p_value(self, null: float) -> float:
        """Return the two-sided p-value. It is at most alpha exactly when the interval excludes `null`."""
        beyond = min(np.count_nonzero(self.lows <= null), np.count_nonzero(self.highs >= null))
        return min(1.0, 2 * (int(beyond) + 1) / (len(self.lows) + 1))


def stratified_mean(datasets: Datasets) -> float:
    return fmean(fmean(values) for values in datasets)


def resample(
    at_least: Datasets, at_most: Datasets, *, floor: float = 0.0, seed: int = 0, resamples: int = RESAMPLES
) -> Resampled:
    """Resample task values between `floor` and 1. `at_least` and `at_most` differ where a value is unknown."""
    mirrored = [[-value for value in values] for values in at_most]
    return Resampled(_lows(at_least, floor, seed, resamples), 0.0 - _lows(mirrored, -1.0, seed, resamples))


def strata_of(datasets: Sequence[Sequence[T]]) -> list[tuple[float, Floats]]:
    """Return each stratum's share and values. Datasets of one task show no spread, so they form one stratum."""
    alone = [values[0] for values in datasets if len(values) == 1]
    strata = [(1, values) for values in datasets if len(values) > 1]
    if alone:
        strata.append((len(alone), alone))
    return [(number / len(datasets), np.array(values, dtype=float)) for number, values in strata]


def stretch(n: int, n_tasks: int) -> float:
    """Return the factor that restores the spread of `n` reweighted tasks.

    Reweighting understates a variance by (n - 1) / (n + 1). The unseen task makes up for that once, not once for each
    dataset.
    """
    return math.sqrt((n + 1) / (n - 1) * (n_tasks - 1) / (n_tasks + 1)) if n > 1 else 1.0


def _reweighted_means(values: Floats, rng: np.random.Generator, resamples: int) -> Floats:
    """Draw weighted means. Equal tasks share one draw, so the work grows with the number of distinct values."""
    distinct, counts = np.unique(values, return_counts=True)
    sums, weights = np.zeros(resamples), np.zeros(resamples)
    for value, count in zip(distinct, counts, strict=True):
        weight = rng.standard_gamma(count, resamples)
        sums += value * weight
        weights += weight
    return sums / weights


def _lows(datasets: Datasets, floor: float, seed: int, resamples: int) -> Floats:
    rng, strata = np.random.default_rng(seed), strata_of(datasets)
    n_tasks = sum(len(values) for _, values in strata)
    chance = (np.arange(resamples) + 0.5) / resamples
    harm = [share / len(values) * (values.mean() - floor) for share, values in strata]
    weakest = int(np.argmax(harm))
    total, one_unseen, unseen_in_each = np.zeros((3, resamples))
    for index, (share, values) in enumerate(strata):
        n, mean = len(values), values.mean()
        means = _reweighted_means(values, rng, resamples)
        total += share * (mean + stretch(n, n_tasks) * (means - mean))
        unseen_in_each += share * (1 - chance ** (1 / n)) * (means - floor)
        if index == weakest:
            one_unseen = (1 - chance ** (share / n)) * (means - floor)
    lows = total - np.minimum(one_unseen, unseen_in_each)
    return np.sort(np.maximum(lows, floor).round(12))
