"""Estimates and exact tests for pass rates whose attempts are independent."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import bdtr, ndtri


def wilson(passes: int, n: int, alpha: float) -> tuple[float, float]:
    if not n:
        return 0.0, 1.0
    z = -float(ndtri(alpha / 2))
    middle, reach = passes + z * z / 2, z * math.sqrt(passes * (n - passes) / n + z * z / 4)
    low, high = (middle - reach) / (n + z * z), (middle + reach) / (n + z * z)
    return low if passes else 0.0, high if passes < n else 1.0


@lru_cache(maxsize=4096)
def pass_at_k(passes: int, n: int, k: int) -> float:
    """Return the unbiased pass@k: the share of all choices of `k` of the `n` attempts that hold a pass."""
    return (math.comb(n, k) - math.comb(n - passes, k)) / math.comb(n, k)


def mcnemar(better: int, worse: int) -> float:
    """Return the exact, two-sided p-value of the discordant pairs."""
    return min(1.0, 2 * float(bdtr(min(better, worse), better + worse, 0.5))) if better != worse else 1.0


@lru_cache(maxsize=4096)
def fisher(passes_a: int, n_a: int, passes_b: int, n_b: int) -> float:
    from scipy.stats import fisher_exact  # Slow to import, and a score does without it.

    return float(fisher_exact([[passes_a, n_a - passes_a], [passes_b, n_b - passes_b]]).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values so that the chance of any false finding is at most alpha, however the tests depend."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(value)) for value in adjusted]
