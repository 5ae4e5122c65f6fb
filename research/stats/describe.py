"""Statistics that are shown beside a verdict and never decide it."""

import math
from collections.abc import Sequence

import numpy as np

from research.stats.series import mean, variance


def cohens_d(treatment: Sequence[float], baseline: Sequence[float]) -> float | None:
    """The difference of the means in pooled standard deviations, or None if there is no spread."""
    samples = [[float(value) for value in sample] for sample in (treatment, baseline)]
    df = sum(map(len, samples)) - 2
    if df < 1 or not all(samples):
        return None
    pooled = sum((len(sample) - 1) * variance(sample) for sample in samples if len(sample) > 1) / df
    return (mean(samples[0]) - mean(samples[1])) / math.sqrt(pooled) if 0 < pooled < math.inf else None


def bootstrap_mean_diff_ci(
    treatment: Sequence[float],
    baseline: Sequence[float],
    *,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
) -> tuple[float, float]:
    """SciPy's percentile bootstrap for treatment minus baseline. At five reps it covers about 86%."""
    if min(len(treatment), len(baseline)) < 2:
        raise ValueError(
            f"a bootstrap needs two values of each arm, not {len(treatment)} and {len(baseline)}"
        )
    from scipy.stats import bootstrap

    low, high = bootstrap(
        (np.asarray(treatment, dtype=float), np.asarray(baseline, dtype=float)),
        lambda ours, theirs, axis: ours.mean(axis) - theirs.mean(axis),
        n_resamples=n_resamples,
        confidence_level=confidence,
        method="percentile",
        vectorized=True,
        rng=np.random.default_rng(seed),
    ).confidence_interval
    return float(low), float(high)
