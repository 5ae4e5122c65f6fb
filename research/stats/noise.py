"""Assesses the noise of a baseline from its runs against itself.

Each round has two runs with one seed. What they share comes from the seed or from the moment, and pairing
removes it. What separates them is the noise that a verdict has to overcome.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from research.stats.interval import t_tail
from research.stats.pooled import MAD_TO_SD, Floats
from research.stats.series import mean, variance

MIN_PAIRS = 3
EVIDENCE = 0.01
"""The p-value below which drift or a shared effect is reported."""
SPIKE = 5.0
"""A spike lies this many robust standard deviations out."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Noise:
    """The noise of one metric. All sizes are in the metric's unit."""

    n_rounds: int
    mean: float
    sd: float
    """The standard deviation of one run."""
    paired_sd: float
    """The same without what the round shares. It is zero if the seed fixes the result."""
    pairing_helps: bool
    """True if runs with one seed are clearly more alike than others, also after allowing for a trend."""
    drift: float
    """The trend from the first round to the last."""
    drift_p_value: float
    spikes: tuple[float, ...]
    """The distance of each spike from the usual value."""
    usual_sd: float
    """The `paired_sd` of the rounds without a spike."""

    @property
    def constant(self) -> bool:
        return not self.sd

    @property
    def drifts(self) -> bool:
        return self.drift_p_value < EVIDENCE


def _trend(levels: Floats) -> tuple[float, float]:
    """Return the Theil-Sen slope per round and Spearman's p-value. A spike moves neither."""
    if levels.min() == levels.max():
        return 0.0, 1.0
    n = len(levels)
    early, late = np.triu_indices(n, 1)
    slope = float(np.median((levels[late] - levels[early]) / (late - early)))
    ordered = np.sort(levels)
    ranks = np.searchsorted(ordered, levels, "left") + np.searchsorted(ordered, levels, "right")
    rho = abs(float(np.corrcoef(ranks, np.arange(n))[0, 1]))
    approximate = 2 * t_tail(rho * math.sqrt((n - 2) / max(1 - rho**2, 1e-12)), n - 2)
    return slope, min(1.0, max(approximate, 2 / math.factorial(min(n, 20))))


def _pairing_helps(values: Floats) -> bool:
    """True if an F test finds more variance between rounds than within them."""
    from scipy.special import fdtrc

    n = len(values)
    within, between = float(values.var(axis=1, ddof=1).mean()), 2 * variance(values.mean(axis=1).tolist())
    return bool(fdtrc(n - 1, n, between / within) < EVIDENCE) if within else between > 0


def assess_noise(pairs: Sequence[tuple[float, float]]) -> Noise:
    """Assess the noise from the two runs of each round, in time order."""
    if len(pairs) < MIN_PAIRS:
        raise ValueError(f"assessing noise takes at least {MIN_PAIRS} pairs of runs, not {len(pairs)}")
    values = np.array(pairs, dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError(f"assessing noise takes finite values, not {values[~np.isfinite(values)][0]}")
    slope, p_value = _trend(values.mean(axis=1))
    steady = values - slope * np.arange(len(values))[:, None] if p_value < EVIDENCE else values
    deviations = steady - np.median(steady)
    reach = SPIKE * MAD_TO_SD * float(np.median(np.abs(deviations)))
    gaps = np.abs(values[:, 0] - values[:, 1])
    # Where both runs of a round are far out, it is the seed's doing.
    spiked = (np.abs(deviations) > (reach or math.inf)) & (gaps > reach / 2)[:, None]
    calm = gaps[~spiked.any(axis=1)] if spiked.any(axis=1).mean() < 1 else gaps
    return Noise(
        n_rounds=len(values),
        mean=mean(values.ravel().tolist()),
        sd=math.sqrt(variance(values.ravel().tolist())),
        paired_sd=math.sqrt(float(np.mean(gaps**2)) / 2),
        pairing_helps=_pairing_helps(steady),
        drift=slope * (len(values) - 1),
        drift_p_value=p_value,
        spikes=tuple(deviations[spiked].tolist()),
        usual_sd=math.sqrt(float(np.mean(calm**2)) / 2),
    )
