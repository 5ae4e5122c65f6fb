"""Statistics that are shown beside a verdict and never decide it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from research.stats.series import mean, variance

_AT_ONCE = 32


def cohens_d(treatment: Sequence[float], baseline: Sequence[float]) -> float | None:
    """Return the difference of the means in pooled standard deviations, or None if there is no spread."""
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
    """Return SciPy's percentile bootstrap interval of treatment minus baseline. At five reps it covers about 86%."""
    if min(len(treatment), len(baseline)) < 2:
        raise ValueError(
            f"a bootstrap needs two values of each arm, not {len(treatment)} and {len(baseline)}"
        )
    each = bootstrap_each([treatment], [baseline], n_resamples=n_resamples, confidence=confidence, seed=seed)
    return next(each)


def bootstrap_each(
    treatments: Sequence[Sequence[float]],
    baselines: Sequence[Sequence[float]],
    *,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    seed: int,
) -> Iterator[tuple[float, float]]:
    """Yield the intervals of many pairs of one size. They are batched, since each SciPy call is slow."""
    from scipy.stats import bootstrap

    for start in range(0, len(treatments), _AT_ONCE):
        low, high = bootstrap(
            tuple(np.array(arm[start : start + _AT_ONCE], dtype=float) for arm in (treatments, baselines)),
            # In C order, a pair is summed the same way whichever others are beside it.
            lambda ours, theirs, axis: ours.copy("C").mean(axis) - theirs.copy("C").mean(axis),
            n_resamples=n_resamples,
            confidence_level=confidence,
            method="percentile",
            vectorized=True,
            axis=-1,
            rng=np.random.default_rng(seed),
        ).confidence_interval
        yield from zip(low.tolist(), high.tolist(), strict=True)
