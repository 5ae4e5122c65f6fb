"""A t interval for the mean gain that may be looked at after every round.

It assumes that rounds are independent and that, for a change that does nothing, a round's gain is
symmetric about zero. That holds for any noise that both arms share, because a round has one baseline rep
in a random place, and for symmetric noise of unequal variance. No variance is borrowed from other arms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from research.stats.model import MIN_ROUNDS
from research.stats.scales import Contrast
from research.stats.series import Series, mean, variance

ROUNDING = 1e-13
"""Relative differences below this are floating-point error."""
SPIKE_RANGES = 1.5
"""A round is a spike if it lies beyond the other rounds by this many times their range."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Interval:
    """A mean gain, and its bounds. They are infinite when the runs bound nothing."""

    gain: float
    lower: float = -math.inf
    upper: float = math.inf
    tail: float = math.inf
    """The one-sided chance of a gain this far from zero, as a multiple of what the look allows."""
    constant: bool = False
    """True if each arm gave one value in all of its runs."""
    limited_by_cases: bool = False
    """True if only more cases, and not more rounds, can narrow the interval."""
    stalled: bool = False
    """True if the only thing that prevents a win is one bad run that could recur."""

    def within(self, least: float, most: float) -> "Interval":
        return replace(self, lower=max(self.lower, least), upper=min(self.upper, most))

    def including_zero(self) -> "Interval":
        """Widen the interval to include zero, for runs that may estimate a gain but not prove one."""
        return Interval(gain=self.gain, lower=min(self.lower, 0.0), upper=max(self.upper, 0.0))


def t_quantile(tail: float, df: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(df, tail))


def t_tail(t: float, df: float) -> float:
    from scipy.special import stdtr

    return float(stdtr(df, -t))


def look_level(level: float, n: int, *, only_look: bool = False) -> float:
    """Return the one-sided level for round `n` that keeps the chance of ever crossing below `level`.

    Successive looks overlap, and so do the paired and the unpaired interval, so the levels may sum to
    more than `level`. The constants come from simulation, over levels and ratios of variance.
    """
    first = level * min(0.19, 0.47 * math.pow(level, 0.25), 3 * math.sqrt(level))
    return 3 * first if only_look else first * MIN_ROUNDS / n


def _t_margin(contrast: Contrast, gains: Sequence[float], tail: float) -> tuple[float, float]:
    """Return the narrower of the paired and Welch's margin, with its degrees of freedom.

    Pairing cancels what a round's seed and moment do to both arms; without that it only halves the
    degrees of freedom.
    """
    series, n, paired_df = contrast.series, len(gains), contrast.effective_rounds - 1
    paired = t_quantile(tail, paired_df) * math.sqrt(variance(gains) / n), paired_df
    ours, theirs = variance(series.treatment), variance(series.baseline)
    if not ours + theirs:
        return paired
    share = ours / (ours + theirs)
    df = (n - 1) / (share**2 + (1 - share) ** 2)
    return min(paired, (t_quantile(tail, df) * math.sqrt((ours + theirs) / n), df))


def grid_margin(step: float, n: int, level: float) -> float:
    """Return how far off a coarse metric's mean gain can be although `n` rounds show no spread.

    Two arms that are alike show the same two values `n` times with a chance of at most 4**-n, and this
    margin is less than their difference exactly when that chance is below `level`.
    """
    return step * 2 * (1 - math.pow(level, 0.5 / n))


def case_margin(series: Series, round_variance: float, level: float) -> float:
    """Return the margin for the choice of cases, beyond the noise that the rounds already show."""
    margin = 0.0
    for gains in series.cases:
        count = len(gains)
        between = max(0.0, variance(gains) / count - round_variance / len(series.cases))
        margin += t_quantile(level, count - 1) * math.sqrt(between)
    return margin


def greatest_rate(seen: int, n: int) -> float:
    """Return the 95% Clopper-Pearson bound on the rate of an event that was seen this often in `n` rounds."""
    from scipy.special import betaincinv

    return float(betaincinv(seen + 1, n - seen, 0.95))


def _reach(contrast: Contrast, margin: float) -> tuple[float, float]:
    """Return how far below and above the gain a t margin reaches.

    An arm's mean is uncertain by the same amount either way, and so its logarithm is not. Where one arm has
    all the noise, this makes the test that of the difference. Where both have their part, it changes nothing.
    """
    if contrast.scale != "ratio":
        return margin, margin
    ours, theirs = variance(contrast.series.treatment), variance(contrast.series.baseline)
    if ours == theirs:
        return margin, margin
    bend = mean([measure.sign for measure in contrast.measures]) * (ours - theirs) / (ours + theirs)

    def bent(by: float) -> float:
        if not by:
            return margin
        return math.log1p(by * margin) / by if by * margin > -1 else math.inf

    return bent(-bend), bent(bend)


def _bounds(contrast: Contrast, level: float, tail: float) -> Interval:
    series = contrast.series
    gains = series.gains
    n, gain = len(gains), mean(gains)
    by_rounds, df = _t_margin(contrast, gains, tail)
    # Noisy cases give a new estimate at every look. Fixed ones are looked at only once, in effect.
    by_cases = case_margin(series, variance(gains) / n, level / 3 if by_rounds else 0.8 * level)
    least = ROUNDING * abs(contrast.plain.baseline[0]) if gain else 0.0
    if series.cases:
        reach = [math.hypot(side, by_cases) for side in _reach(contrast, by_rounds)]
        worst = best = gain
    else:
        reach = list(_reach(contrast, by_rounds))
        least = max(least, grid_margin(contrast.step, n, level))
        worst, best = contrast.recurring(greatest_rate(1, n + len(contrast.earlier[0].treatment)))
    margin = max(least, reach[0])
    below, above = max(margin, gain - worst), max(least, reach[1], best - gain)
    facing_zero = below if gain > 0 else above
    t = t_quantile(tail, df) * abs(gain) / facing_zero if facing_zero else 0.0
    return Interval(
        gain=gain,
        lower=gain - below,
        upper=gain + above,
        tail=t_tail(t, df) / tail,
        constant=contrast.is_constant,
        limited_by_cases=by_rounds < by_cases / 4,
        stalled=margin < gain <= below,
    )


def _without_spikes_on(contrast: Contrast, side: int) -> Contrast | None:
    """Return the contrast without up to three rounds whose gain lies far out on that side, if there are any."""
    gains = [side * gain for gain in contrast.plain.gains]
    ordered = sorted(gains)
    for count in range(max(MIN_ROUNDS, len(gains) - 3), len(gains)):
        rest = ordered[:count]
        if ordered[count] - rest[-1] > SPIKE_RANGES * (rest[-1] - rest[0]) > 0:
            return contrast.only([place for place, gain in enumerate(gains) if gain <= rest[-1]])
    return None


def estimate(contrast: Contrast, level: float, *, only_look: bool = False) -> Interval:
    """Estimate the gain. Each bound is wrong with a chance of at most `level`, whenever the rounds stop.

    The earlier rounds, which selected the candidate, can only widen the interval. A spike in the
    baseline inflates the variance, but a gain that holds without that round holds with it, so each
    bound may leave out the spikes that speak for it. It never leaves out one that speaks against it.
    """
    n = len(contrast.series.treatment)
    if n < 2:
        return Interval(gain=mean(contrast.series.gains)).within(*contrast.limits)
    tail = look_level(level, max(n, MIN_ROUNDS), only_look=only_look)
    result = _bounds(contrast, level, tail)
    if n < MIN_ROUNDS:
        return result.including_zero().within(*contrast.limits)
    for side in (1, -1):
        if rest := _without_spikes_on(contrast, side):
            other = _bounds(rest, level, tail)
            # Leaving out a large round can move a ratio either way, and a bound must not pass the estimate.
            if side > 0 and result.lower < other.lower <= result.gain:
                result = replace(result, lower=other.lower, tail=_surer(result, other, side))
            elif side < 0 and result.gain <= other.upper < result.upper:
                result = replace(result, upper=other.upper, tail=_surer(result, other, side))
    return result.within(*contrast.limits)


def _surer(result: Interval, other: Interval, side: int) -> float:
    return min(result.tail, other.tail) if side * other.gain > 0 else result.tail


def p_value(series: Series) -> float | None:
    """Return the p-value of the two-sided paired t-test, without any adjustment."""
    gains = series.gains
    n, gain = len(gains), mean(gains)
    if n < 2:
        return None
    error = math.sqrt(variance(gains) / n + sum(variance(cases) / len(cases) for cases in series.cases))
    if not error:
        return 2 * 0.25**n if gain else 1.0
    return 2 * t_tail(abs(gain) / error, max([n, *map(len, series.cases)]) - 1)
