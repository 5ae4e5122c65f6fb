"""Each candidate's outcome and the interval behind it, from screening or from confirmation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from research.stats import decisions
from research.stats.confirm import Decision, Finding, Reading
from research.stats.interval import Interval, case_margin, grid_margin, t_quantile
from research.stats.model import Candidate, Outcome, Settings, Stage
from research.stats.scales import Contrast
from research.stats.schedule import judged, waiting
from research.stats.screen import ScreeningState, standings
from research.stats.series import mean, primaries, variance

ScreeningStep: TypeAlias = Literal["unstarted", "undecided", "promising", "passed-over", "dropped", "harmful"]

OUTCOMES: dict[Finding, Outcome] = {
    "better": "winner",
    "worse": "loser",
    "guardrail-broken": "loser",
    "trade-off": "neutral",
    "no-difference": "neutral",
    "stalls": "neutral",
    "layout-luck": "neutral",
    "input-luck": "neutral",
}


@dataclass(frozen=True, slots=True)
class CandidateOutcome:
    outcome: Outcome
    basis: Decision | ScreeningStep
    """The decision of confirmation or, without one, how far the candidate came in screening."""
    overall: Reading | None
    promising: bool = False

    @property
    def stage(self) -> Stage:
        return "confirm" if isinstance(self.basis, Decision) else "screen"


def _screening_reading(candidate: Candidate, standing: ScreeningState, alpha: float) -> Reading:
    """Estimate a gain from screening. The interval is wide, since extreme luck is what ends a screening."""
    pool, weighting = standing.pool, standing.pool.weighting
    contrast = Contrast.of(candidate, primaries(candidate.measures), "screen", ratios=weighting.is_log)
    if not weighting.is_log and not contrast.is_rate:
        contrast = replace(contrast, factors=weighting.factors)
    series = contrast.series
    gains = series.gains
    n, gain, tail = len(gains), mean(gains), alpha / 10
    # A candidate without a ratio, such as one that always gives zero, is read in the metric's unit.
    is_foreign = weighting.is_log and contrast.scale != "ratio"
    unit = weighting.baselines[0] if is_foreign and len(contrast.parts) == 1 else 1.0
    centre = gain if is_foreign else standing.gain
    own = variance(gains) / n if n > 1 else 0.0
    is_exact = n > 1 and contrast.is_constant and not pool.sd and not contrast.is_rate
    margin = max(
        t_quantile(tail, pool.df) * pool.sd * standing.error * unit,
        t_quantile(alpha / 2, max(2, n - 1)) * math.sqrt(own),
        0.0 if series.cases or is_exact else min(pool.step, grid_margin(pool.step, n, tail)) * unit,
    )
    margin = math.hypot(margin, case_margin(series, own, tail))
    bounds = Interval(gain=gain, lower=min(gain, centre - margin), upper=max(gain, centre + margin))
    return Reading(contrast, bounds.including_zero().within(*contrast.limits))


def outcomes(candidates: Sequence[Candidate], settings: Settings) -> list[CandidateOutcome]:
    screened = standings(candidates, settings)
    queue = waiting(candidates, screened, settings)
    decided = decisions.final(judged(candidates, settings), screened, settings)
    passed_over = {candidate.id for candidate in queue.passed_over}
    to_prove = {candidate.id for candidate in queue.chosen + queue.harmful if settings.confirming}

    def verdict(candidate: Candidate) -> CandidateOutcome:
        standing = screened.get(candidate.id)
        if decision := decided.get(candidate.id):
            promising = not (standing and standing.status == "harmful")
            outcome = None if candidate.stopped else OUTCOMES.get(decision.finding)
            return CandidateOutcome(outcome or "insufficient-data", decision, decision.overall, promising)
        if standing is None:
            step: ScreeningStep = "passed-over" if candidate.id in passed_over else "unstarted"
            return CandidateOutcome("insufficient-data", step, None)
        reading = _screening_reading(candidate, standing, settings.alpha)
        if candidate.id in passed_over and not queue.undecided:
            return CandidateOutcome("screened-out", "passed-over", reading)
        if standing.status == "dropped" and not standing.pool.settled:
            return CandidateOutcome("insufficient-data", "undecided", reading)
        over = standing.status in ("dropped", "harmful") and candidate.id not in to_prove
        outcome = "screened-out" if over else "insufficient-data"
        return CandidateOutcome(outcome, standing.status, reading, standing.status == "promising")

    return [verdict(candidate) for candidate in candidates]


def winners(candidates: Sequence[Candidate], settings: Settings) -> set[str]:
    """Return the ids of those that confirmation shows to be better. Later rounds may still take that away."""
    return {
        c.id for c, decision in judged(candidates, settings) if decision.finding == "better" and not c.stopped
    }
