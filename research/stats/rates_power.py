"""The smallest difference between two benchmarks that the test of `rates_bootstrap` would find.

Power depends on how a gain is spread over tasks. This takes the hardest way: the second agent solves a random
share of the tasks outright, and on the rest the two differ by as much as they were seen to, in either
direction. A gain of the same size that is spread more evenly is found more often.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri

from research.stats.pooled import Floats
from research.stats.rates_bootstrap import strata_of, stretch

Pairs: TypeAlias = Sequence[Sequence[tuple[float, float]]]
"""For each dataset, each task's pass rate in both benchmarks."""
POWER = 0.8
_SIMULATIONS = 2_000
_FEWEST_SIMULATIONS = 200
_DRAWS = 1_000_000
"""The number of draws for one estimate of power, unless that leaves too few simulations."""
_HALVINGS = 12


class _EqualDatasets:
    """Datasets of equal size, and the differences that one of their tasks might show."""

    def __init__(self, share: float, datasets: Sequence[Floats]) -> None:
        a, b = np.concatenate(datasets).T
        self.share, self.n, self.copies = share, len(datasets[0]), len(datasets)
        self.room = share * self.copies * float(np.mean(1 - (a + b) / 2))
        values, which = np.unique(np.concatenate([b - a, a - b, 1 - a, 1 - b]).round(2), return_inverse=True)
        self._unchanged, self._solved = (
            np.bincount(half, minlength=len(values)) / len(half) for half in np.split(which, 2)
        )
        self._powers = values[:, None] ** np.arange(1, 4) / self.n
        self.draws = self.copies * len(values)

    def cumulants(self, solved: float, samples: int, rng: np.random.Generator) -> Floats:
        """Return the first three cumulants of each dataset's reweighted mean, in each simulation."""
        chances = (1 - solved) * self._unchanged + solved * self._solved
        mean, squares, cubes = (rng.multinomial(self.n, chances, (samples, self.copies)) @ self._powers).T
        second, third = squares - mean**2, cubes - 3 * mean * squares + 2 * mean**3
        return np.stack([mean, second / (self.n + 1), 2 * third / (self.n + 1) / (self.n + 2)])


def _power(groups: Sequence[_EqualDatasets], solved: float, alpha: float, seed: int) -> float:
    """Estimate the power.

    The interval's lower end comes from three cumulants of what `rates_bootstrap` would draw (Cornish-Fisher), which
    saves a bootstrap in each simulation.
    """
    rng, z = np.random.default_rng(seed), float(ndtri(alpha / 2))
    samples = min(_SIMULATIONS, max(_FEWEST_SIMULATIONS, _DRAWS // sum(group.draws for group in groups)))
    mean, second, third = np.concatenate([g.cumulants(solved, samples, rng) for g in groups], axis=1)
    alike = [group for group in groups for _ in range(group.copies)]
    n_tasks = sum(group.n for group in alike)
    share, n, spread = np.array([(g.share, g.n, stretch(g.n, n_tasks)) for g in alike]).T[..., None]

    # The unseen task's weight is Beta(1, k), and counts for no more than one such task in each dataset.
    weakest = (np.argmax(share / n * (mean + 1), axis=0), np.arange(samples))
    k, drop = (n / share)[weakest[0], 0], mean[weakest] + 1
    in_each = np.sum(share * (1 - (alpha / 2) ** (1 / n)) * (mean + 1), axis=0)
    drop = np.minimum(drop, in_each / (1 - (alpha / 2) ** (1 / k)))
    unseen = drop**2 * k / (k + 1) ** 2 / (k + 2)
    weight = np.repeat(share * spread, samples, axis=1)
    weight[weakest] -= 1 / (k + 1)

    middle = np.sum(share * mean, axis=0) - drop / (k + 1)
    variance = np.sum(weight**2 * second, axis=0) + unseen + 1e-12
    skew = np.sum(weight**3 * third, axis=0) - 2 * unseen * drop * (k - 1) / (k + 1) / (k + 3)
    return float(np.mean(middle + z * np.sqrt(variance) + (z * z - 1) * skew / (6 * variance) > 0))


def detectable_gain(datasets: Pairs, alpha: float, *, seed: int = 0) -> float | None:
    """Return the smallest detectable gain, or `None` if even solving every task would be found too seldom."""
    by_size: dict[tuple[float, int], list[Floats]] = defaultdict(list)
    for share, pairs in strata_of(datasets):
        by_size[share, len(pairs)].append(pairs)
    groups = [_EqualDatasets(share, alike) for (share, _), alike in by_size.items()]
    if _power(groups, 1.0, alpha, seed) < POWER:
        return None
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        share = (low + high) / 2
        low, high = (share, high) if _power(groups, share, alpha, seed) < POWER else (low, share)
    return high * sum(group.room for group in groups)


def detectable_loss(datasets: Pairs, alpha: float, *, seed: int = 0) -> float | None:
    return detectable_gain([[(1 - a, 1 - b) for a, b in pairs] for pairs in datasets], alpha, seed=seed)
