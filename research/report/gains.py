"""Effects on one scale: a share of the baseline, positive when better, whatever the metric's direction."""

import math
from dataclasses import dataclass

from research.results import MetricEffect, Verdict


def percent(share: float, sign: str = "+", *, decimals: int = 0) -> str:
    value = 100 * share + 0.0
    if not value:
        return "0%"
    digits = f",.{decimals}f" if 9.95 <= abs(value) < 1e7 else f".{2 + decimals}g"
    return f"{value:{sign}{digits}}%".replace("-", "\N{MINUS SIGN}")


@dataclass(frozen=True)
class Gain:
    """An end of the interval is infinite where the runs do not bound it."""

    value: float
    low: float
    high: float

    @property
    def size(self) -> str:
        return percent(self.value)

    @property
    def words(self) -> str:
        if not self.value:
            return "no change"
        return f"{percent(abs(self.value), '')} {'better' if self.value > 0 else 'worse'}"

    @property
    def interval(self) -> str:
        if math.isinf(self.low):
            return "unbounded" if math.isinf(self.high) else f"at most {percent(self.high)}"
        if math.isinf(self.high):
            return f"at least {percent(self.low)}"
        ends = percent(self.low), percent(self.high)
        if self.low != self.high and ends[0] == ends[1]:
            ends = percent(self.low, decimals=2), percent(self.high, decimals=2)
        return " to ".join(ends)


def deciding(verdict: Verdict) -> list[MetricEffect]:
    return [effect for effect in verdict.metrics if effect.role == "primary"]


def _gain(difference: float, lower: float | None, upper: float | None, factor: float) -> Gain:
    ends = (-math.inf if lower is None else lower, math.inf if upper is None else upper)
    return Gain(difference * factor, *sorted(end * factor for end in ends))


def of_effect(effect: MetricEffect) -> Gain | None:
    """`None` where the baseline is zero, so that a share of it means nothing."""
    if effect.mean_diff is None or not effect.mean_baseline:
        return None
    sign = 1 if effect.direction == "higher-is-better" else -1
    return _gain(effect.mean_diff, effect.ci_lower, effect.ci_upper, sign / abs(effect.mean_baseline))


def of_verdict(verdict: Verdict) -> Gain | None:
    if verdict.gain is None or verdict.mean_diff is None:
        return None
    if verdict.gain and verdict.mean_diff:
        factor = verdict.gain / verdict.mean_diff
    elif len(effects := deciding(verdict)) == 1:
        return of_effect(effects[0]) or Gain(0.0, -math.inf, math.inf)
    else:
        factor = 1.0  # The combination of several scenarios is a gain already.
    return _gain(verdict.mean_diff, verdict.ci_lower, verdict.ci_upper, factor)


def is_share(verdict: Verdict) -> bool:
    """Whether its gain reads as a percentage of the baseline, which it does not where that is about zero."""
    effects = deciding(verdict)
    if len(effects) != 1 or not verdict.gain or verdict.mean_diff is None:
        return len(effects) != 1 or bool(verdict.mean_baseline)
    return math.isclose(abs(verdict.mean_diff / verdict.gain), abs(verdict.mean_baseline or 0), rel_tol=1e-6)
