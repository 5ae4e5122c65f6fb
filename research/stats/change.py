"""Puts a change and its interval into words. Every sentence, table and plot takes them from here.

No size has a sign, since a minus is good news for a time and bad news for a score. Each says which way it goes.
"""

import math
from dataclasses import dataclass

from research.stats.model import ScaleName

LARGE = math.log(1.495)
"""From this log ratio on, which rounds to 1.5x, a change is given as a factor."""


def _digits(value: float, significant: int) -> str:
    return f"{value:,.0f}" if 10**significant - 0.5 <= value < 1e9 else f"{value:.{significant}g}"


def exp(power: float) -> float:
    """Return the exponential, which is infinite where it would overflow."""
    return math.exp(power) if power < 700 else math.inf


def share_of(log_gain: float, sign: int) -> float:
    """Convert a log ratio to a fraction of the baseline. Both are positive when better."""
    return sign * (math.expm1(sign * log_gain) if sign * log_gain < 700 else math.inf)


@dataclass(frozen=True, slots=True)
class Change:
    """A gain, positive when better, and its interval. An end is infinite where the runs do not bound it.

    A `ratio` holds logarithms, a `share` fractions of the baseline, and the others the metric's unit.
    """

    scale: ScaleName
    value: float
    low: float = -math.inf
    high: float = math.inf
    sign: int = 1
    """The direction: 1 if higher is better, and -1 if lower is."""
    is_speed: bool = False

    def _is_factor(self, gain: float) -> bool:
        return self.scale == "ratio" and max(abs(gain), abs(self.value)) >= LARGE

    def size(self, gain: float, extra_digits: int = 0) -> str:
        """Describe the size of a gain or a loss, without its direction."""
        significant = 2 + extra_digits
        if self._is_factor(gain):
            factor = exp(abs(gain))
            return f"{_digits(factor, significant + 1 if factor < 1.45 else significant)}x"
        if self.scale == "difference":
            return _digits(abs(gain), significant + 1)
        if self.scale in ("rate", "percent"):
            points = _digits(abs(gain) * (100 if self.scale == "rate" else 1), significant)
            return "1 point" if points == "1" else f"{points} points"
        share = share_of(gain, self.sign) if self.scale == "ratio" else gain
        return f"{_digits(100 * abs(share), significant)}%"

    def _way(self, gain: float) -> str:
        if self.is_speed and self._is_factor(gain):
            return "as fast" if gain > 0 else "as slow"
        return "better" if gain > 0 else "worse"

    def phrase(self, gain: float, extra_digits: int = 0) -> str:
        return f"{self.size(gain, extra_digits)} {self._way(gain)}" if gain else "no change"

    @property
    def is_exact(self) -> bool:
        """True if the interval has no width, but for rounding."""
        return math.isclose(self.low, self.high)

    @property
    def words(self) -> str:
        return self.phrase(self.value)

    @property
    def interval(self) -> str:
        low, high = self.low, self.high
        if math.isinf(low):
            return "unbounded" if math.isinf(high) else f"{self.phrase(high)} at best"
        if math.isinf(high):
            return f"{self.phrase(low)} at worst"
        if self.is_exact:
            return "never varied"
        extra = next((n for n in range(4) if self.phrase(low, n) != self.phrase(high, n)), 0)
        near, far = sorted((low, high), key=abs)
        if (low > 0 or high < 0) and self._way(near) == self._way(far):
            start = self.size(near, extra).partition(" ")[0]
            return f"{start} to {self.phrase(far, extra)}"
        return f"{self.phrase(low, extra)} to {self.phrase(high, extra)}"

    def __str__(self) -> str:
        is_bare = self.is_exact or (math.isinf(self.low) and math.isinf(self.high))
        return self.words if is_bare else f"{self.words} ({self.interval})"
