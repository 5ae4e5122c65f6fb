"""The scale on which two arms are compared, in one scenario or over several.

Positive quantities are compared by the logarithm of the ratio of the arms' arithmetic means. A mean of
logarithms would be another question: it discounts stalls, so that a change could win and take longer.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

from research.stats.metric_kinds import full_marks
from research.stats.model import Candidate, Measure, ScaleName, Stage, Threshold
from research.stats.series import Series, combine, mean, series_of, weights

_LEAST_RATIO = 1e-6
"""The ratio that replaces zero, where a setting asks for all of a time to be saved."""


def log_ratio(top: float, bottom: float) -> float:
    """Return the logarithm of a ratio, without losing digits near one."""
    return math.log1p((top - bottom) / bottom) if top / bottom > 0.5 else math.log(top / bottom)


def log_gain(measure: Measure, gain: float, baseline: float) -> float:
    """Convert a gain in the metric's unit to a log ratio."""
    return measure.sign * math.log(max(_LEAST_RATIO, 1 + measure.sign * gain / abs(baseline)))


def grid_step(arms: Sequence[Sequence[float]]) -> float:
    """Return the resolution of a metric that repeats its values, or else zero."""
    if all(len(set(arm)) == len(arm) for arm in arms):
        return 0.0
    values = sorted({value for arm in arms for value in arm})
    return min((high - low for low, high in pairwise(values)), default=0.0)


def marks_of(measure: Measure, ours: Collection[float], theirs: Collection[float]) -> float | None:
    """Return the perfect score, if this is a pass rate. The baseline may state a fixed rate instead of trials."""
    if not measure.higher_is_better and len(set(ours)) == len(set(theirs)) == 1:
        return None  # A cost that is always 1 or 0 is more likely a count.
    is_stated = measure.higher_is_better and len(set(theirs)) == 1 and 0 < max(theirs) < 1
    return full_marks(measure.metric, ours if is_stated and max(ours) <= 1 else [*ours, *theirs])


@dataclass(frozen=True)
class Contrast:
    """A treatment against its baseline. Each sequence has one entry for each scenario."""

    measures: Sequence[Measure]
    parts: Sequence[Series]
    earlier: Sequence[Series]
    """The rounds that selected the candidate."""
    scale: ScaleName
    factors: Sequence[float]
    """The weights of the scenarios, where the scale is no ratio."""
    is_unsigned: bool
    """True if no value was negative."""

    @classmethod
    def of(cls, candidate: Candidate, indices: Sequence[int], stage: Stage, *, ratios: bool = True) -> Self:
        measures = [candidate.measures[index] for index in indices]
        parts = [series_of(candidate, index, stage) for index in indices]
        earlier = [
            series_of(candidate, i, "screen") if stage == "confirm" else Series([], []) for i in indices
        ]
        marks, is_unsigned = [], True
        for measure, part, before in zip(measures, parts, earlier, strict=True):
            ours = [measure.sign * value for value in part.treatment + before.treatment]
            theirs = [measure.sign * value for value in part.baseline + before.baseline]
            is_unsigned = is_unsigned and min(*ours, *theirs, *part.scores) >= 0
            by_case = full_marks(measure.metric, part.scores, by_case=True)
            marks.append(by_case if part.scores else marks_of(measure, ours, theirs))
        factors = weights([(part.treatment, part.baseline) for part in parts])
        scale: ScaleName
        if set(marks) in ({1}, {100}):
            scale, factors = "rate" if marks[0] == 1 else "percent", [1 / len(parts)] * len(parts)
        elif ratios and is_unsigned and _have_ratios(parts):
            scale = "ratio"
        elif len(parts) > 1 or _is_clear_of_zero(parts[0].baseline, is_unsigned=is_unsigned):
            scale = "share"
        else:
            scale = "difference"
        return cls(measures, parts, earlier, scale, factors, is_unsigned)

    def only(self, rounds: Sequence[int]) -> Self | None:
        """Return the contrast of these rounds alone, or `None` if they have no ratio."""
        parts = [
            replace(p, treatment=[p.treatment[i] for i in rounds], baseline=[p.baseline[i] for i in rounds])
            for p in self.parts
        ]
        return replace(self, parts=parts) if self.scale != "ratio" or _have_ratios(parts) else None

    @property
    def is_rate(self) -> bool:
        return self.scale in ("rate", "percent")

    @cached_property
    def means(self) -> list[tuple[float, float]]:
        return [(mean(part.treatment), mean(part.baseline)) for part in self.parts]

    @cached_property
    def _weights(self) -> Sequence[float]:
        """The weight of each scenario. For ratios, it turns a difference of means into a part of the mean log ratio."""
        if self.scale != "ratio":
            return self.factors
        slopes = [log_ratio(t, b) / (t - b) if t != b else 1 / b if b else 0.0 for t, b in self.means]
        return [abs(slope) / len(slopes) for slope in slopes]

    @cached_property
    def plain(self) -> Series:
        """The weighted raw values, which still show spikes and a metric's resolution."""
        return combine(self.parts, self._weights)

    @cached_property
    def plain_earlier(self) -> Series:
        return combine(self.earlier, self._weights)

    @cached_property
    def series(self) -> Series:
        """Rounds whose mean gain is the estimate, and whose spread is its uncertainty."""
        return self._linearised(self.parts) if self.scale == "ratio" else self.plain

    def _linearised(self, parts: Sequence[Series]) -> Series:
        """Linearise ratios by the delta method: each value counts by its relative distance from its arm's mean."""
        relative = []
        for part, (ours, theirs) in zip(parts, self.means, strict=True):
            if not ours:
                relative.append(part)
                continue
            gain = log_ratio(ours, theirs) * math.copysign(1, ours)
            cases = tuple(
                [
                    (g + b) / abs(ours) - b / abs(theirs)
                    for g, b in zip(gains, part.case_baselines, strict=True)
                ]
                for gains in part.cases
            )
            treatment = [gain + (value - ours) / abs(ours) for value in part.treatment]
            relative.append(Series(treatment, [(x - theirs) / abs(theirs) for x in part.baseline], cases))
        return combine(relative, [1 / len(parts)] * len(parts))

    @property
    def effective_rounds(self) -> float:
        """Kish's effective sample size. A round that is large in both arms weighs more in a ratio of means."""
        counts = [float(len(self.parts[0].treatment))]
        for part, (ours, theirs) in zip(self.parts, self.means, strict=True):
            if self.scale == "ratio" and ours:
                rounds = zip(part.treatment, part.baseline, strict=True)
                sizes = [min(t / ours, b / theirs) for t, b in rounds]
                counts.append(sum(sizes) ** 2 / (sum([size * size for size in sizes]) or 1))
        return max(2.0, min(counts))

    @property
    def step(self) -> float:
        """The resolution of a coarse metric, or zero."""
        arms = [self.plain.treatment + self.plain_earlier.treatment, self.plain.baseline]
        values = {abs(value) for arm in arms for value in arm}
        # Passes alone do not show that the metric can also fail.
        return grid_step(arms) or (1.0 if self.scale == "rate" and values in ({0}, {1}) else 0.0)

    @property
    def is_constant(self) -> bool:
        """True if each arm gave one value in all of its runs."""
        return all(
            len(set(part.treatment + ([] if part.cases else before.treatment)))
            == len(set(part.baseline))
            == 1
            for part, before in zip(self.parts, self.earlier, strict=True)
        )

    def recurring(self, rate: float) -> tuple[float, float]:
        """Return the gain if the worst round, or else the best, made up this share of all rounds."""
        gain = mean(self.series.gains)
        if self.scale != "ratio":
            seen = self.series.gains + self.plain_earlier.gains
            return gain + rate * (min(seen) - gain), gain + rate * (max(seen) - gain)
        seen = self.series.gains + self._linearised(self.earlier).gains

        def mixed(place: int) -> float:
            shift = 0.0
            for part, before, (ours, theirs) in zip(self.parts, self.earlier, self.means, strict=True):
                if ours:
                    up = math.log1p(rate * ((part.treatment + before.treatment)[place] - ours) / ours)
                    down = math.log1p(rate * ((part.baseline + before.baseline)[place] - theirs) / theirs)
                    shift += (up - down) * math.copysign(1, ours)
            return gain + shift / len(self.parts)

        return mixed(seen.index(min(seen))), mixed(seen.index(max(seen)))

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest gain that are possible."""
        if self.is_rate:
            return (-1.0, 1.0) if self.scale == "rate" else (-100.0, 100.0)
        if self.scale != "share" or not self.is_unsigned:
            return -math.inf, math.inf
        # A quantity that is never negative can lose no more than all of itself.
        size = sum(abs(theirs) * factor for (_, theirs), factor in zip(self.means, self.factors, strict=True))
        signs = {measure.sign for measure in self.measures}
        return -size if size and signs == {1} else -math.inf, size if size and signs == {-1} else math.inf

    def gain_of(self, amount: Threshold, place: int = 0, *, loss: bool = False) -> float:
        """Convert `amount` to this scale, as if every scenario gained or lost like the one at `place`."""
        baseline = self.means[place][1]
        gain = -amount.absolute(baseline) if loss else amount.absolute(baseline)
        if self.scale != "ratio":
            return gain * self.factors[place] * len(self.parts)
        return log_gain(self.measures[place], gain, baseline) if baseline else 0.0

    @property
    def min_effect(self) -> float | None:
        """The smallest gain that matters to the user, on this scale."""
        sizes = [self.gain_of(m.min_effect, place) for place, m in enumerate(self.measures) if m.min_effect]
        return (mean(sizes) or None) if sizes else None


def _have_ratios(parts: Sequence[Series]) -> bool:
    """True if each scenario has a ratio or is zero in both arms, and at least one has a ratio."""
    nonzero = [(any(part.treatment), any(part.baseline)) for part in parts]
    return all(ours == theirs for ours, theirs in nonzero) and any(ours for ours, _ in nonzero)


def _is_clear_of_zero(baseline: Sequence[float], *, is_unsigned: bool) -> bool:
    return any(baseline) if is_unsigned else min(baseline) > 0 or max(baseline) < 0
