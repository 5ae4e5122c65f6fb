"""Summarises a reading for the report: the change in words, its ratio, and its difference in the metric's unit."""

import math
from dataclasses import dataclass, replace

from research.stats.change import Change, exp, share_of
from research.stats.confirm import Reading, read_guardrail, read_measure
from research.stats.interval import Interval, estimate, t_quantile
from research.stats.metric_kinds import is_speed
from research.stats.model import MIN_ROUNDS, Candidate, Settings, Stage
from research.stats.scales import Contrast
from research.stats.series import Series, mean, primaries, variance


@dataclass(frozen=True, slots=True)
class EffectSummary:
    reading: Reading
    difference: Interval
    """The gain in the unit of `values`. It excludes zero exactly when the reading does."""

    @property
    def values(self) -> Series:
        """One scenario's rounds in the metric's unit. Those of several have no unit."""
        contrast = self.reading.contrast
        if len(contrast.parts) == 1:
            return contrast.parts[0]
        series = contrast.series
        if contrast.scale != "ratio":
            return series
        sign, gain = contrast.measures[0].sign, self.reading.estimate.gain
        ratio = exp(sign * gain)
        ours = [ratio * (sign + value - gain) for value in series.treatment]
        return Series(ours, [sign + value for value in series.baseline], series.cases)

    @property
    def _unit(self) -> float:
        """The size of the baseline or, where that is zero, of the treatment."""
        if len(self.reading.contrast.parts) > 1:
            return 100.0 if self.reading.contrast.scale == "percent" else 1.0
        sizes = (mean([abs(x) for x in arm]) for arm in (self.values.baseline, self.values.treatment))
        return next(filter(None, sizes), 1.0)

    @property
    def change(self) -> Change:
        contrast, bounds = self.reading.contrast, self.reading.estimate
        unit = self._unit if contrast.scale == "share" else 1.0
        return Change(
            contrast.scale,
            bounds.gain / unit,
            bounds.lower / unit,
            bounds.upper / unit,
            sign=contrast.measures[0].sign,
            is_speed=all(is_speed(m.metric, higher_is_better=m.higher_is_better) for m in contrast.measures),
        )

    @property
    def ratios(self) -> tuple[float, float, float] | None:
        """The ratio of treatment to baseline, and the ends of its interval."""
        contrast, bounds = self.reading.contrast, self.reading.estimate
        if contrast.scale != "ratio":
            return None
        sign = contrast.measures[0].sign
        lower, upper = sorted((exp(sign * bounds.lower), exp(sign * bounds.upper)))
        return exp(sign * bounds.gain), lower, upper

    @property
    def shares(self) -> tuple[float, float]:
        """The gain as a fraction of the baseline, and the least that the interval allows."""
        contrast, bounds = self.reading.contrast, self.reading.estimate
        least = share_of(bounds.lower, contrast.measures[0].sign) if contrast.scale == "ratio" else None
        return self.difference.gain / self._unit, bounds.lower / self._unit if least is None else least


def _without_width(reading: Reading, *, decides: bool) -> Reading:
    """Collapse the interval of a value that never varied, once its rounds have shown that.

    The margin for coarse metrics only says how many rounds that takes. It stays for a pass rate that the verdict
    is about, since five passes in a row are no surprise.
    """
    contrast, bounds = reading.contrast, reading.estimate
    if not bounds.constant or reading.series.cases or len(reading.series.treatment) < MIN_ROUNDS:
        return reading
    is_pass_fail = contrast.scale == "rate" and any(abs(ours) in (0, 1) for ours, _ in contrast.means)
    is_open = bounds.gain != 0 and bounds.lower <= 0 <= bounds.upper
    if (is_pass_fail and contrast.measures[0].primary) or (decides and is_open):
        return reading
    return Reading(contrast, replace(bounds, lower=bounds.gain, upper=bounds.gain))


def _scaled(reading: Reading, size: float) -> Interval:
    """Convert a ratio's interval to gains over a baseline of this size."""
    bounds, sign = reading.estimate, reading.contrast.measures[0].sign
    gain, lower, upper = (size * share_of(end, sign) for end in (bounds.gain, bounds.lower, bounds.upper))
    return Interval(gain=gain, lower=lower, upper=upper)


def _difference(
    candidate: Candidate, index: int, reading: Reading, stage: Stage, settings: Settings
) -> Interval:
    """Return the interval of one measure's difference, allowing for uncertainty in the baseline's size."""
    contrast, bounds = reading.contrast, reading.estimate
    if contrast.scale != "ratio":
        return bounds
    [part], [(_, baseline)] = contrast.parts, contrast.means
    gain, n, size = mean(part.gains), len(part.baseline), abs(baseline)
    if bounds.lower == bounds.upper:
        return Interval(gain=gain, lower=gain, upper=gain)
    if stage == "screen":
        return replace(_scaled(reading, size), gain=gain)
    plain = read_measure(candidate, index, settings, ratios=False).estimate
    if bounds.lower <= 0 <= bounds.upper:
        return plain.including_zero()
    margin = t_quantile(settings.alpha / 2, n - 1) * math.sqrt(variance(part.baseline) / n)
    least = _scaled(reading, size * math.exp(-margin / size))
    if bounds.lower > 0:
        return replace(plain, lower=max(plain.lower, least.lower))
    return replace(plain, upper=min(plain.upper, least.upper))


def summarise(candidate: Candidate, index: int, stage: Stage, settings: Settings) -> EffectSummary:
    """Summarise one measure that does not decide alone."""
    if stage == "screen":
        contrast = Contrast.of(candidate, [index], stage)
        reading = Reading(contrast, estimate(contrast, settings.alpha / 2).including_zero())
    else:
        reading = _without_width(read_guardrail(candidate, index, settings), decides=False)
    return EffectSummary(reading, _difference(candidate, index, reading, stage, settings))


def summarise_overall(
    candidate: Candidate, reading: Reading, stage: Stage, settings: Settings
) -> EffectSummary:
    """Summarise the reading that decided."""
    reading = _without_width(reading, decides=True)
    if len(reading.contrast.parts) == 1:
        [index] = primaries(candidate.measures)
        return EffectSummary(reading, _difference(candidate, index, reading, stage, settings))
    is_ratio = reading.contrast.scale == "ratio"
    return EffectSummary(reading, _scaled(reading, 1.0) if is_ratio else reading.estimate)
