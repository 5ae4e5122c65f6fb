"""Estimates each candidate's gain and the noise, from all screening runs of candidates that share a baseline.

Most changes do nothing, so their pooled runs estimate a round's level far better than its one or two baseline
reps. Those reps test the assumption that the pool is like the baseline. This model borrows one variance for
all, so it only chooses who is confirmed, and never names a winner.
"""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]

MIN_POOLED = 5
MAD_TO_SD = 1.4826
CLIP = 3.5
"""A run counts as at most this many standard deviations, so that no spike decides alone."""
OUTLIER_ODDS = 0.003
"""The prior odds that a run is a spike, or that an arm is far noisier than the rest."""
TRIMMED = 1.03
"""The factor that corrects for the normal tails, which lose weight along with the spikes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Runs:
    """Treatment runs, sorted by candidate and then by time, and the baseline reps of their rounds."""

    values: Floats
    owners: Ints
    rounds: Ints
    baseline: Floats
    baseline_rounds: Ints


@dataclass(frozen=True, slots=True, kw_only=True)
class Fit:
    gains: Floats
    """The gain of each treatment run."""
    reference_variance: Floats
    """For each treatment run, the variance of what it was compared with, in units of `sd` squared."""
    sd: float
    df: float
    repeats: int
    """The number of runs that repeat an arm. Without any, noise cannot be told from real differences."""
    doubt: float
    """The chance that the pool is better than the baseline, which only more baseline reps can settle."""


def _medians(values: Floats, groups: Ints, size: int) -> Floats:
    """Return the median of each group. That of an empty group is arbitrary."""
    ordered = values[np.lexsort((values, groups))]
    counts = np.bincount(groups, minlength=size)
    starts = np.minimum(np.cumsum(counts) - counts, len(values) - 1)
    low: Floats = ordered[starts + np.maximum(counts - 1, 0) // 2]
    high: Floats = ordered[starts + counts // 2]
    return (low + high) / 2


def _spread(deviations: Floats) -> float:
    """Return a robust standard deviation, or the plain one for a coarse metric that often ties."""
    sizes = np.sort(np.abs(deviations))
    if sizes[len(sizes) // 4]:
        return MAD_TO_SD * float(sizes[len(sizes) // 2])
    return math.sqrt(float(sizes @ sizes) / len(sizes))


def _ordinary(z: Floats, odds: float) -> Floats:
    """Return the chance that an arm `z` standard errors out is no different, given prior `odds` that it is."""
    return 1 / (1 + odds * np.exp(np.minimum(0.45 * z * z, 700)))


def _repeat_deviations(runs: Runs, anchor: Floats, first: NDArray[np.bool_]) -> Floats:
    """Return the differences between runs of one arm, scaled to one run's noise. They hold no real effect."""
    counts = np.bincount(runs.baseline_rounds)
    gains, noise = runs.values - anchor[runs.rounds], 1 + 1 / counts[runs.rounds]
    treatments = ((gains[1:] - gains[:-1]) / np.sqrt(noise[1:] + noise[:-1]))[~first[1:]]
    same_round = runs.baseline_rounds[1:] == runs.baseline_rounds[:-1]
    return np.concatenate([treatments, (runs.baseline[1:] - runs.baseline[:-1])[same_round] / math.sqrt(2)])


def _baseline_offset(deviations: Floats) -> float:
    """Return the median, or the middle value nearer zero, so that one spike among two reps moves nothing."""
    ordered = np.sort(deviations)
    low, high = float(ordered[(len(ordered) - 1) // 2]), float(ordered[len(ordered) // 2])
    return min(max(0.0, low), high)


def fit(runs: Runs) -> Fit:
    size = int(runs.baseline_rounds[-1]) + 1
    anchor = _medians(runs.baseline, runs.baseline_rounds, size)
    first = np.concatenate([[True], runs.owners[1:] != runs.owners[:-1]])
    repeats = _repeat_deviations(runs, anchor, first)
    is_pooled = np.bincount(runs.rounds[first], minlength=size) >= MIN_POOLED
    centre = np.where(is_pooled, _medians(runs.values[first], runs.rounds[first], size), anchor)
    deviations = (runs.values - centre[runs.rounds])[first]
    sd = _spread(deviations)
    alike = bool(is_pooled.any())
    if len(repeats):
        # The pool is wider than the noise when most changes do something.
        repeat_sd = _spread(repeats)
        alike = alike and 0 < sd <= repeat_sd * (1.6 + 15 / len(repeats) ** 1.5)
        sd = sd if alike else repeat_sd
    if alike and sd:
        offsets = (runs.baseline - centre[runs.baseline_rounds])[is_pooled[runs.baseline_rounds]]
        if abs(_baseline_offset(offsets)) < 3 * sd:
            return _against_pool(runs, (np.abs(deviations) < 2.5 * sd)[runs.owners], sd, len(repeats))
    return Fit(
        gains=runs.values - anchor[runs.rounds],
        reference_variance=(1 if sd else 0) / np.bincount(runs.baseline_rounds)[runs.rounds],
        sd=sd,
        df=max(1.0, len(repeats) / 2),
        repeats=len(repeats),
        doubt=1.0,
    )


def _against_pool(runs: Runs, typical: NDArray[np.bool_], sd: float, repeats: int) -> Fit:
    """Fit each round's level to the arms in it that look ordinary, and refit the noise."""
    size = int(runs.baseline_rounds[-1]) + 1
    values = np.concatenate([runs.values, runs.baseline])
    rounds = np.concatenate([runs.rounds, runs.baseline_rounds])
    members = np.concatenate([typical, np.ones(len(runs.baseline), dtype=bool)])
    level = _medians(values[members], rounds[members], size)
    counts, split = np.bincount(runs.owners), len(runs.values)
    odds = min(0.15, 2 / len(counts))
    for _ in range(3):
        residuals = (values - level[rounds]) / sd
        means = np.bincount(runs.owners, residuals[:split]) / counts
        scatter = np.bincount(runs.owners, (residuals[:split] - means[runs.owners]) ** 2)
        # The scatter of an arm about its own mean, in standard errors of what the common noise gives.
        excess = np.maximum(0, np.sqrt(scatter) - np.sqrt(counts - 1) + 1)
        calm = _ordinary(np.where(counts > 1, excess, 0), OUTLIER_ODDS)
        ordinary = calm * _ordinary(means * np.sqrt(counts), odds)
        trust = np.concatenate([ordinary[runs.owners], _ordinary(residuals[split:], OUTLIER_ODDS)])
        weight = np.bincount(rounds, trust, size) + 1e-9
        level = level + sd * np.bincount(rounds, trust * residuals, size) / weight
        # An arm that is different still shows the noise about its own mean.
        different = calm - ordinary
        # Many moderate effects make the next one likelier. Taken for noise, they would hide each other.
        odds = max(odds, min(0.6, 1.3 * float(np.mean(np.where(np.abs(means) < 3, different, 0)))))
        df = max(1.0, float(trust.sum() + different @ (counts - 1)) - size)
        sd *= TRIMMED * math.sqrt((trust @ residuals**2 + different @ scatter) / df) or 1.0
    offsets = (runs.baseline - level[runs.baseline_rounds]) / sd
    distances = np.abs(offsets - _baseline_offset(offsets))
    offset = float(np.mean(offsets[distances <= max(CLIP, distances.min())]))
    # A rep that sets its round's level alone says nothing about the pool.
    evidence = float(np.sum((1 - 1 / np.maximum(weight, 1))[runs.baseline_rounds]))
    apart = 1 - float(_ordinary(np.array([offset * math.sqrt(evidence)]), 0.1 if offset < 0 else 0.01)[0])
    # Each run is compared with the others in its round, not with itself.
    whole = weight[runs.rounds]
    others = np.maximum(whole - trust[:split], np.minimum(whole, 0.5))
    return Fit(
        gains=(runs.values - level[runs.rounds]) * whole / others - apart * offset * sd,
        reference_variance=1 / np.maximum(others, 1) + apart / max(evidence, 1),
        sd=sd,
        df=df,
        repeats=repeats,
        doubt=apart if offset < 0 else 0.0,
    )
