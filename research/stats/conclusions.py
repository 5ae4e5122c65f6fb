"""Builds each candidate's conclusion: its verdict, its effects in the metrics' own units, and the reason."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

from research.stats.confirm import Decision
from research.stats.describe import bootstrap_each, cohens_d
from research.stats.interval import p_value
from research.stats.model import Candidate, Conclusion, Effect, Measure, Settings
from research.stats.outcomes import CandidateOutcome, outcomes
from research.stats.reasons import reason
from research.stats.series import Series, mean, primaries
from research.stats.stalls import stalls
from research.stats.summary import EffectSummary, summarise, summarise_overall

COMBINED = Measure("all scenarios", "relative gain")


def _finite(value: float) -> float | None:
    return value + 0.0 if math.isfinite(value) else None


def _effects(
    measures: Sequence[Measure], summaries: Sequence[EffectSummary], seed: int
) -> tuple[Effect, ...]:
    """Return the effect for each summary. All the summaries must cover the same rounds."""
    pairs = list(zip(measures, summaries, strict=True))
    arms = [
        Series([m.sign * x for x in s.values.treatment], [m.sign * x for x in s.values.baseline])
        for m, s in pairs
    ]
    ours, theirs = [arm.treatment for arm in arms], [arm.baseline for arm in arms]
    intervals = bootstrap_each(ours, theirs, seed=seed) if len(ours[0]) > 1 else repeat(None)
    return tuple(map(_effect, measures, summaries, arms, intervals))


def _effect(
    measure: Measure, summary: EffectSummary, arms: Series, bootstrap: tuple[float, float] | None
) -> Effect:
    bounds, sign = summary.difference, measure.sign
    lower, upper = sorted((sign * bounds.lower, sign * bounds.upper))
    ratio, ratio_lower, ratio_upper = map(_finite, summary.ratios) if summary.ratios else (None, None, None)
    return Effect(
        measure=measure,
        n=len(arms.treatment),
        mean_treatment=_finite(mean(arms.treatment)),
        mean_baseline=_finite(mean(arms.baseline)),
        mean_diff=_finite(sign * bounds.gain),
        ci_lower=_finite(lower),
        ci_upper=_finite(upper),
        bootstrap_ci=bootstrap,
        cohens_d=cohens_d(arms.treatment, arms.baseline),
        p_value=p_value(summary.values),
        scale=summary.change.scale,
        ratio=ratio,
        ratio_lower=ratio_lower,
        ratio_upper=ratio_upper,
    )


def _stall_rate(candidate: Candidate, verdict: CandidateOutcome) -> float | None:
    has_stalled = isinstance(verdict.basis, Decision) and verdict.basis.finding == "stalls"
    if verdict.outcome == "winner" or (has_stalled and stalls(candidate).seen):
        return stalls(candidate).greatest_rate
    return None


def _conclusion(candidate: Candidate, verdict: CandidateOutcome, settings: Settings, seed: int) -> Conclusion:
    measures, decided = candidate.measures, verdict.overall
    blank = Conclusion(
        outcome=verdict.outcome,
        reason=reason(candidate, replace(verdict, overall=None), None, [], settings),
        stage=None,
        overall=None,
        effects=(),
        q_value=None,
        gain=None,
        guaranteed_gain=None,
        promising=False,
    )
    if decided is None:
        return blank
    stage, deciding = verdict.stage, primaries(measures)
    headline = summarise_overall(candidate, decided, stage, settings)
    summaries = [
        headline if deciding == [index] else summarise(candidate, index, stage, settings)
        for index in range(len(measures))
    ]
    effects = _effects(measures, summaries, seed)
    overall = effects[deciding[0]] if len(deciding) == 1 else _effects([COMBINED], [headline], seed)[0]
    gain, guaranteed_gain = headline.shares
    adjusted = settings.alpha * decided.estimate.tail
    return replace(
        blank,
        reason=reason(candidate, verdict, headline, summaries, settings),
        stage=stage,
        overall=overall,
        effects=effects,
        q_value=min(1.0, adjusted) if math.isfinite(adjusted) else None,
        gain=_finite(gain),
        guaranteed_gain=_finite(guaranteed_gain),
        promising=verdict.promising,
        n_watched=len(candidate.rounds("watch")),
        stall_rate=_stall_rate(candidate, verdict),
    )


def conclude(candidates: Sequence[Candidate], settings: Settings, *, seed: int) -> dict[str, Conclusion]:
    """Return a conclusion for every candidate, finished or not. `seed` seeds the bootstrap."""
    return {
        candidate.id: _conclusion(candidate, verdict, settings, seed)
        for candidate, verdict in zip(candidates, outcomes(candidates, settings), strict=True)
    }
