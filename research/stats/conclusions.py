"""The full account of each candidate: its verdict in the metrics' own units, with the reason."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

from research.stats.confirm import Judgement, Reading, read_measure
from research.stats.describe import bootstrap_each, cohens_d
from research.stats.interval import estimate, p_value
from research.stats.model import Candidate, Conclusion, Effect, Measure, Settings, Stage
from research.stats.reasons import reason
from research.stats.series import Series, mean, primaries, series_of
from research.stats.verdicts import Verdict, verdicts

COMBINED = Measure("all scenarios", "relative gain")


def _finite(value: float) -> float | None:
    return value + 0.0 if math.isfinite(value) else None


def _effects(measures: Sequence[Measure], readings: Sequence[Reading], seed: int) -> tuple[Effect, ...]:
    """The readings are of the same rounds."""
    pairs = list(zip(measures, readings, strict=True))
    ours = [[m.sign * x for x in reading.series.treatment] for m, reading in pairs]
    theirs = [[m.sign * x for x in reading.series.baseline] for m, reading in pairs]
    intervals = bootstrap_each(ours, theirs, seed=seed) if len(ours[0]) > 1 else repeat(None)
    return tuple(map(_effect, measures, readings, ours, theirs, intervals))


def _effect(
    measure: Measure,
    reading: Reading,
    ours: list[float],
    theirs: list[float],
    bootstrap: tuple[float, float] | None,
) -> Effect:
    series, bounds, sign = reading.series, reading.estimate, measure.sign
    lower, upper = sorted((sign * bounds.lower, sign * bounds.upper))
    return Effect(
        measure=measure,
        n=len(ours),
        mean_treatment=_finite(mean(ours)),
        mean_baseline=_finite(mean(theirs)),
        mean_diff=_finite(sign * bounds.gain),
        ci_lower=_finite(lower),
        ci_upper=_finite(upper),
        bootstrap_ci=bootstrap,
        cohens_d=cohens_d(ours, theirs),
        p_value=p_value(series),
    )


def _reading(candidate: Candidate, index: int, stage: Stage, settings: Settings) -> Reading:
    if stage == "screen":
        series = series_of(candidate, index, stage)
        return Reading(series, estimate(series, Series([], []), settings.alpha / 2).including_zero())
    return read_measure(candidate, index, settings)


def _relative_to(reading: Reading) -> float:
    """The size of the baseline or, where its mean is zero, of the treatment."""
    sizes = (mean([abs(x) for x in arm]) for arm in (reading.series.baseline, reading.series.treatment))
    return next(filter(None, sizes), 1.0)


def _conclusion(candidate: Candidate, verdict: Verdict, settings: Settings, seed: int) -> Conclusion:
    measures, decided = candidate.measures, verdict.overall
    blank = Conclusion(
        outcome=verdict.outcome,
        reason=reason(replace(verdict, overall=None), measures, [], settings),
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
    confirmed = isinstance(verdict.basis, Judgement)
    stage: Stage = "confirm" if confirmed else "screen"
    deciding = primaries(measures)
    readings = [
        decided if deciding == [index] else _reading(candidate, index, stage, settings)
        for index in range(len(measures))
    ]
    effects = _effects(measures, readings, seed)
    overall = effects[deciding[0]] if len(deciding) == 1 else _effects([COMBINED], [decided], seed)[0]
    unit = _relative_to(decided) if len(deciding) == 1 else 1.0
    adjusted = settings.alpha * decided.estimate.tail
    return replace(
        blank,
        reason=reason(verdict, measures, readings, settings),
        stage=stage,
        overall=overall,
        effects=effects,
        q_value=min(1.0, adjusted) if math.isfinite(adjusted) else None,
        gain=_finite(decided.estimate.gain / unit),
        guaranteed_gain=_finite(decided.estimate.lower / unit),
        promising=verdict.promising,
    )


def conclude(candidates: Sequence[Candidate], settings: Settings, *, seed: int) -> dict[str, Conclusion]:
    """Account for every candidate, finished or not. `seed` is the bootstrap's."""
    return {
        candidate.id: _conclusion(candidate, verdict, settings, seed)
        for candidate, verdict in zip(candidates, verdicts(candidates, settings), strict=True)
    }
