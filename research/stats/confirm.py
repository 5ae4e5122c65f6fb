"""Decides what a candidate's confirmation rounds show, and whether it needs another.

The answer depends on the candidate's own observations alone, so it is the same after any restart. Giving
up early can only lower the error rate, so the rules for it are tuned for cost and prove nothing.
"""

import math
from dataclasses import dataclass
from statistics import median
from typing import Literal, TypeAlias

from research.stats.interval import Interval, estimate, t_quantile
from research.stats.model import MIN_ROUNDS, Candidate, Settings
from research.stats.scales import Contrast
from research.stats.series import Series, mean, primaries, variance

Finding: TypeAlias = Literal[
    "better",
    "worse",
    "guardrail-broken",
    "trade-off",
    "no-difference",
    "open",
    "guardrail-open",
    "scenario-open",
    "stalls",
    "layout-open",
    "layout-luck",
    "input-luck",
]
OPEN: tuple[Finding, ...] = ("open", "guardrail-open", "scenario-open")

SOUGHT = 1.1
"""The gain that is sought when no `minEffect` is given, in standard deviations of a round's gain."""
GIVE_UP = 2.0
"""The log odds against that gain at which a candidate is called neutral."""
GIVE_UP_IF_SCREENED = 4.0
"""The log odds for a screened candidate. Most that screening promotes are real, so this is stricter."""
_AT_THE_LIMIT = 1e-12
"""The slack that keeps rounding from breaking a guardrail whose tolerance is met exactly."""
PATIENCE = 30
"""The most rounds for which a scenario that merely looks worse holds up a win."""


@dataclass(frozen=True, slots=True)
class Reading:
    """One measure, or the combination of the scenarios, with its interval."""

    contrast: Contrast
    estimate: Interval

    @property
    def series(self) -> Series:
        return self.contrast.series


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    finding: Finding
    overall: Reading
    min_effect: float | None
    culprit: int | None = None
    """The index of the guardrail or scenario that the finding is about."""

    @property
    def rounds(self) -> int:
        return len(self.overall.series.treatment)


def _read(candidate: Candidate, contrast: Contrast, settings: Settings, among: int = 1) -> Reading:
    level = (candidate.level or settings.alpha / 2) / among
    only_look = len(contrast.series.treatment) == settings.reps
    return Reading(contrast, estimate(contrast, level, only_look=only_look))


def read_measure(candidate: Candidate, index: int, settings: Settings, *, ratios: bool = True) -> Reading:
    """Estimate one measure. Scenarios share the level, so that one of many does not veto a gain by chance."""
    among = len(primaries(candidate.measures)) if candidate.measures[index].primary else 1
    return _read(candidate, Contrast.of(candidate, [index], "confirm", ratios=ratios), settings, among)


def read_guardrail(candidate: Candidate, index: int, settings: Settings) -> Reading:
    """Estimate a guardrail's measure: as a difference for an absolute tolerance, and otherwise as a ratio."""
    tolerance = candidate.measures[index].guardrail
    return read_measure(candidate, index, settings, ratios=not tolerance or tolerance.relative)


def _effect_size(gains: list[float]) -> float:
    gain, spread = mean(gains), math.sqrt(variance(gains))
    return gain / spread if spread else math.copysign(math.inf, gain) if gain else 0.0


def _without_spikes(gains: list[float]) -> list[float]:
    centre = median(gains)
    reach = 6 * median([abs(gain - centre) for gain in gains])
    return [gain for gain in gains if abs(gain - centre) <= reach] if reach else gains


def _hopeless(overall: Reading, wanted: float | None, lead: float) -> bool:
    """True if more rounds are unlikely to show a difference, in the direction of `lead` if it has one."""
    gains, bounds = overall.series.gains, overall.estimate
    n = len(gains)
    if bounds.limited_by_cases or bounds.lower == bounds.upper:
        return True
    if wanted is not None and bounds.upper >= wanted:
        return False
    sizes = _effect_size(gains), _effect_size(_without_spikes(overall.contrast.plain.gains))
    size = max(math.copysign(1, lead) * size if lead else abs(size) for size in sizes)
    enough = GIVE_UP_IF_SCREENED if lead else GIVE_UP
    return n * SOUGHT * (SOUGHT / 2 - size) > enough or (bounds.constant and not size)


def _suspicious(scenario: Reading, count: int) -> bool:
    """True if a scenario looks worse, so that a few more rounds may show it."""
    gains = scenario.series.gains
    return _effect_size(gains) * math.sqrt(len(gains)) < -t_quantile(0.35 / count, len(gains) - 1)


def _guardrails(candidate: Candidate, settings: Settings) -> tuple[int | None, int | None]:
    """Return the index of a guardrail that is shown broken, and of one that is not yet shown to hold."""
    broken = unproven = None
    for index, measure in enumerate(candidate.measures):
        if measure.guardrail is None:
            continue
        reading = read_guardrail(candidate, index, settings)
        bounds, limit = reading.estimate, reading.contrast.gain_of(measure.guardrail, loss=True)
        limit *= 1 + _AT_THE_LIMIT
        # No number of rounds bounds an unchanged pass rate at a tolerance of zero.
        unchanged = not any(reading.contrast.plain.gains)
        if bounds.upper < limit:
            broken = index
        elif (bounds.gain if bounds.constant or unchanged else bounds.lower) < limit:
            unproven = index
    return broken, unproven


def judge(candidate: Candidate, settings: Settings) -> Decision:
    """Judge a candidate that has at least one confirmation round."""
    deciding = primaries(candidate.measures)
    contrast = Contrast.of(candidate, deciding, "confirm")
    overall, wanted = _read(candidate, contrast, settings), contrast.min_effect
    n = len(overall.series.treatment)

    def found(finding: Finding, culprit: int | None = None) -> Decision:
        return Decision(finding=finding, overall=overall, min_effect=wanted, culprit=culprit)

    if n < max(MIN_ROUNDS, settings.reps or 0):
        unproven = Reading(contrast, overall.estimate.including_zero())
        return Decision(finding="open", overall=unproven, min_effect=wanted)
    broken, unproven_guardrail = _guardrails(candidate, settings)
    if broken is not None:
        return found("guardrail-broken", broken)
    if overall.estimate.upper < 0:
        return found("worse")
    scenarios = {index: read_measure(candidate, index, settings) for index in deciding if len(deciding) > 1}
    for index, scenario in scenarios.items():
        if scenario.estimate.upper < 0 <= overall.estimate.gain:
            return found("trade-off", index)
    last = n >= settings.last_round
    if overall.estimate.lower > 0:
        if unproven_guardrail is not None:
            return found("guardrail-open", unproven_guardrail)
        for index, scenario in scenarios.items():
            if not last and n < PATIENCE and _suspicious(scenario, len(scenarios)):
                return found("scenario-open", index)
        return found("better")
    answered = wanted is None or overall.estimate.upper < wanted or settings.reps is not None
    # Screening sends a candidate on as promising or, if every run was bad, as harmful.
    lead = max(contrast.plain_earlier.gains, default=0.0) if settings.screening else 0.0
    if (last and answered) or _hopeless(overall, wanted, lead):
        return found("no-difference")
    return found("open")


def needs_round(candidate: Candidate, decision: Decision, settings: Settings) -> bool:
    return decision.finding in OPEN and decision.rounds < settings.last_round and not candidate.stopped
