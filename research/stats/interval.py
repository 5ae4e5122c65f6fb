"""A t interval for the mean gain that may be looked at after every round.

It assumes that rounds are independent and that, for a change that does nothing, a round's gain is
symmetric about zero. That holds for any noise that both arms share, because a round has one baseline rep
in a random place, and for symmetric noise of unequal variance. No variance is borrowed from other arms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from research.stats.model import MIN_ROUNDS
from research.stats.series import Series, mean, variance

ROUNDING = 1e-13
"""Relative differences below this are floating-point error."""
WINDFALL = 1.5
"""A spike lies this many times the range of the other rounds beyond them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    """A mean gain, and its bounds. They are infinite when the runs bound nothing."""

    gain: float
    lower: float = -math.inf
    upper: float = math.inf
    tail: float = math.inf
    """The one-sided chance of a gain this far from zero, as a multiple of what the look allows."""
    constant: bool = False
    """Each arm gave one value in all of its runs."""
    limited_by_cases: bool = False
    """More rounds cannot narrow it: only more cases can."""
    stalled: bool = False
    """A bad run that was seen, and could recur, is all that keeps the lower bound from a win."""

    def including_zero(self) -> "Estimate":
        """For runs that may estimate a gain but not prove one."""
        return Estimate(gain=self.gain, lower=min(self.lower, 0.0), upper=max(self.upper, 0.0))


def t_quantile(tail: float, df: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(df, tail))


def t_tail(t: float, df: float) -> float:
    from scipy.special import stdtr

    return float(stdtr(df, -t))


def look_level(level: float, n: int, *, only_look: bool = False) -> float:
    """The one-sided level for round `n` that keeps the chance of ever crossing below `level`.

    Successive looks overlap, and so do the paired and the unpaired interval, so the levels may sum to
    more than `level`. The constants come from simulation, over levels and ratios of variance.
    """
    first = level * min(0.19, 0.47 * math.pow(level, 0.25), 3 * math.sqrt(level))
    return 3 * first if only_look else first * MIN_ROUNDS / n


def _t_margin(series: Series, gains: Sequence[float], tail: float) -> tuple[float, float]:
    """The narrower of the paired and Welch's margin, with its degrees of freedom.

    Pairing cancels what a round's seed and moment do to both arms; without that it only halves the
    degrees of freedom.
    """
    n = len(gains)
    paired = t_quantile(tail, n - 1) * math.sqrt(variance(gains) / n), n - 1.0
    ours, theirs = variance(series.treatment), variance(series.baseline)
    if not ours + theirs:
        return paired
    share = ours / (ours + theirs)
    df = (n - 1) / (share**2 + (1 - share) ** 2)
    return min(paired, (t_quantile(tail, df) * math.sqrt((ours + theirs) / n), df))


def grid_step(arms: Sequence[Sequence[float]]) -> float:
    """The resolution of a metric that repeats its values, or else zero."""
    if all(len(set(arm)) == len(arm) for arm in arms):
        return 0.0
    values = sorted({value for arm in arms for value in arm})
    if len(values) == 1:
        return 1.0 if abs(values[0]) in (0, 1) else 0.0  # It may be pass/fail.
    return min(high - low for low, high in pairwise(values))


def grid_margin(step: float, n: int, level: float) -> float:
    """How far off a coarse metric's mean gain can be although `n` rounds show no spread.

    Two arms that are alike show the same two values `n` times with a chance of at most 4**-n, and this
    margin is less than their difference exactly when that chance is below `level`.
    """
    return step * 2 * (1 - math.pow(level, 0.5 / n))


def case_margin(series: Series, round_variance: float, level: float) -> float:
    """What other cases like these could change, beyond the noise that the rounds already show."""
    margin = 0.0
    for gains in series.cases:
        count = len(gains)
        between = max(0.0, variance(gains) / count - round_variance / len(series.cases))
        margin += t_quantile(level, count - 1) * math.sqrt(between)
    return margin


def _recurrence(n: int) -> float:
    """How often something seen once in `n` rounds may happen: Clopper and Pearson's 95% bound."""
    from scipy.special import betaincinv

    return float(betaincinv(2, n - 1, 0.95))


def _bounds(series: Series, earlier: Series, level: float, tail: float) -> Estimate:
    gains = series.gains
    n, gain = len(gains), mean(gains)
    by_rounds, df = _t_margin(series, gains, tail)
    # Noisy cases give a new estimate at every look. Fixed ones are looked at only once, in effect.
    by_cases = case_margin(series, variance(gains) / n, level / 3 if by_rounds else 0.8 * level)
    margin = max(math.hypot(by_rounds, by_cases), ROUNDING * abs(series.baseline[0]) * bool(gain))
    below = above = margin
    arms = [series.treatment, series.baseline]
    if not series.cases:
        arms = [series.treatment + earlier.treatment, series.baseline]
        margin = max(margin, grid_margin(grid_step(arms), n, level))
        seen = gains + earlier.gains
        rate = _recurrence(len(seen))
        below, above = max(margin, rate * (gain - min(seen))), max(margin, rate * (max(seen) - gain))
    facing_zero = below if gain > 0 else above
    t = t_quantile(tail, df) * abs(gain) / facing_zero if facing_zero else 0.0
    return Estimate(
        gain=gain,
        lower=gain - below,
        upper=gain + above,
        tail=t_tail(t, df) / tail,
        constant=all(len(set(arm)) == 1 for arm in arms),
        limited_by_cases=by_rounds < by_cases / 4,
        stalled=margin < gain <= below,
    )


def _without_windfalls(series: Series, side: int) -> Series | None:
    """The series without up to three rounds whose gain lies far out on that side, if there are any."""
    gains = [side * gain for gain in series.gains]
    ordered = sorted(gains)
    for count in range(max(MIN_ROUNDS, len(gains) - 3), len(gains)):
        rest = ordered[:count]
        if ordered[count] - rest[-1] > WINDFALL * (rest[-1] - rest[0]) > 0:
            kept = [place for place, gain in enumerate(gains) if gain <= rest[-1]]
            return Series(
                [series.treatment[i] for i in kept], [series.baseline[i] for i in kept], series.cases
            )
    return None


def estimate(series: Series, earlier: Series, level: float, *, only_look: bool = False) -> Estimate:
    """Each bound is wrong with a chance of at most `level`, whenever the rounds stop.

    The `earlier` rounds, which selected the candidate, can only widen the interval. A spike in the
    baseline inflates the variance, but a gain that holds without that round holds with it, so each
    bound may leave out the spikes that speak for it. It never leaves out one that speaks against it.
    """
    n = len(series.treatment)
    if n < 2:
        return Estimate(gain=mean(series.gains))
    tail = look_level(level, max(n, MIN_ROUNDS), only_look=only_look)
    result = _bounds(series, earlier, level, tail)
    if n < MIN_ROUNDS:
        return result.including_zero()
    for side in (1, -1):
        if rest := _without_windfalls(series, side):
            other = _bounds(rest, earlier, level, tail)
            if side > 0 and other.lower > result.lower:
                result = replace(result, lower=other.lower)
            elif side < 0 and other.upper < result.upper:
                result = replace(result, upper=other.upper)
            if side * other.gain > 0:
                result = replace(result, tail=min(result.tail, other.tail))
    return result


def p_value(series: Series) -> float | None:
    """The two-sided paired t-test, adjusted for nothing."""
    gains = series.gains
    n, gain = len(gains), mean(gains)
    if n < 2:
        return None
    error = math.sqrt(variance(gains) / n + sum(variance(cases) / len(cases) for cases in series.cases))
    if not error:
        return 2 * 0.25**n if gain else 1.0
    return 2 * t_tail(abs(gain) / error, max([n, *map(len, series.cases)]) - 1)
