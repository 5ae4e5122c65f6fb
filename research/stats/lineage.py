"""Estimates the true score of each program in a family tree from noisy scores.

A child's true score is taken to be its parent's plus a normal step, and each measurement adds normal noise. A node's
estimate then draws on its parent's and its children's scores too, and a lucky score is shrunk. The size and mean of
a step are learned from the scores. This only steers a search; no verdict rests on it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from research.stats.series import bounded, mean, variance

_SIZES, _DRIFTS = (
    axis.ravel() for axis in np.meshgrid(2.0 ** np.arange(-2.5, 3.1, 0.5), np.arange(-1.5, 0.51, 0.125))
)
"""The steps that are considered: their spread in units of the noise, and their mean in units of their spread."""
_PRIOR = -((np.log(_SIZES / 0.7) / 0.7) ** 2 + ((_DRIFTS + 0.2) / 0.4) ** 2) / 2
_JUMP = 5
"""A step of this many standard errors is an outlier, and says nothing about the other steps."""


class Belief(NamedTuple):
    mean: float
    sd: float


class LineageStep(NamedTuple):
    mean: float
    sd: float
    """The standard deviation of a step. Like the mean, it is in units of the noise."""


def pooled_noise(scores: Sequence[Sequence[float]]) -> float:
    """Return the standard deviation among the scores of one program."""
    repeated = [[bounded(score) for score in own] for own in scores if len(own) > 1]
    freedom = sum(len(own) - 1 for own in repeated)
    return math.sqrt(sum(variance(own) * (len(own) - 1) for own in repeated) / (freedom or 1))


class Lineage:
    """A tree of scored programs, in which higher is better. `parents[i]` is less than `i`, or is `None`."""

    def __init__(self, parents: Sequence[int | None], scores: Sequence[Sequence[float]]) -> None:
        self.noise = pooled_noise(scores)
        unit = self.noise or 1
        self._means = [bounded(mean(own)) / unit for own in scores]
        self._variances = [1 / len(own) for own in scores]
        self._parents = [
            None if parent is None or self._is_jump(child, parent) else parent
            for child, parent in enumerate(parents)
        ]

    def _is_jump(self, child: int, parent: int) -> bool:
        error = math.sqrt(self._variances[child] + self._variances[parent])
        return abs(self._means[child] - self._means[parent]) > _JUMP * error

    def step(self) -> LineageStep:
        """Return the posterior mean step. The likelihood holds however the nodes to measure were chosen."""
        means: list[float | np.ndarray] = list(self._means)
        variances: list[float | np.ndarray] = list(self._variances)
        drifts, spreads, log_odds = _DRIFTS * _SIZES, _SIZES**2, _PRIOR
        for child in reversed(range(len(means))):
            if (parent := self._parents[child]) is not None:
                total = variances[child] + spreads + variances[parent]
                surprise = means[child] - drifts - means[parent]
                log_odds = log_odds - (np.log(total) + surprise**2 / total) / 2
                gain = variances[parent] / total
                means[parent] = means[parent] + gain * surprise
                variances[parent] = variances[parent] * (1 - gain)
        weights = np.exp(log_odds - log_odds.max())
        size = math.exp(np.average(np.log(_SIZES), weights=weights))
        # A positive mean would prefer an unproven child to its parent.
        return LineageStep(min(0.0, float(np.average(_DRIFTS, weights=weights))) * size, size)

    def beliefs(self, step: LineageStep) -> list[Belief]:
        if not self.noise:
            return [Belief(value, 0.0) for value in self._means]
        means, variances, spread = list(self._means), list(self._variances), step.sd**2
        for child in reversed(range(len(means))):
            if (parent := self._parents[child]) is not None:
                gain = variances[parent] / (variances[child] + spread + variances[parent])
                means[parent] += gain * (means[child] - step.mean - means[parent])
                variances[parent] *= 1 - gain
        for child, parent in enumerate(self._parents):
            if parent is not None:
                gain = variances[child] / (variances[child] + spread)
                means[child] += gain * (means[parent] + step.mean - means[child])
                variances[child] = gain * spread + gain**2 * variances[parent]
        return [
            Belief(m * self.noise, math.sqrt(v) * self.noise) for m, v in zip(means, variances, strict=True)
        ]
