"""Effects and intervals for every attempt of a sweep."""

from collections.abc import Mapping
from typing import Literal

from research import stats
from research.frozen import Frozen
from research.results import Estimate, MetricEffect
from research.sweep.evidence import Evidence, Fault, gather
from research.sweep.session import Sweep


class Finding(Frozen):
    outcome: stats.Outcome
    reason: str
    fault: tuple[Fault, str] | None
    overall: Estimate
    metrics: tuple[MetricEffect, ...]
    q_value: float | None
    gain: float | None
    guaranteed_gain: float | None
    stage: stats.Stage | None
    stages_run: frozenset[stats.Stage]
    promising: bool
    negated: str | None
    """A metric whose sign is in doubt: see `_negated`."""
    n_runs: int
    n_errors: int
    seeds: tuple[int, ...]
    measured_in: tuple[str, ...]


class Findings(Frozen):
    by_id: dict[str, Finding]


def aggregate(sweep: Sweep) -> Findings:
    if not sweep.attempts:
        return Findings(by_id={})
    record = gather(sweep)
    conclusions = stats.conclude(record.candidates, record.settings, seed=sweep.seed)
    return Findings(by_id={e.candidate.id: _finding(e, conclusions[e.candidate.id]) for e in record.evidence})


def _finding(evidence: Evidence, conclusion: stats.Conclusion) -> Finding:
    return Finding(
        outcome=conclusion.outcome,
        reason=conclusion.reason,
        fault=evidence.fault,
        overall=_estimate(conclusion.overall) if conclusion.overall else Estimate(),
        metrics=tuple(map(_metric_effect, conclusion.effects)),
        q_value=conclusion.q_value,
        gain=conclusion.gain,
        guaranteed_gain=conclusion.guaranteed_gain,
        stage=conclusion.stage,
        stages_run=frozenset(observation.stage for observation in evidence.candidate.observations),
        promising=conclusion.promising,
        negated=_negated(evidence),
        n_runs=evidence.n_runs,
        n_errors=evidence.n_errors,
        seeds=evidence.seeds,
        measured_in=evidence.measured_in,
    )


def _estimate(effect: stats.Effect) -> Estimate:
    return Estimate(
        n_reps=effect.n, **{name: getattr(effect, name) for name in Estimate.model_fields if name != "n_reps"}
    )


def _metric_effect(effect: stats.Effect) -> MetricEffect:
    measure = effect.measure
    role: Literal["primary", "guardrail", "shown"] = (
        "primary" if measure.primary else "guardrail" if measure.guardrail else "shown"
    )
    direction: Literal["higher-is-better", "lower-is-better"] = (
        "higher-is-better" if measure.higher_is_better else "lower-is-better"
    )
    return MetricEffect(
        scenario=measure.scenario,
        metric=measure.metric,
        direction=direction,
        role=role,
        **dict(_estimate(effect)),
    )


def _negated(evidence: Evidence) -> str | None:
    """Some people negate a lower-is-better metric, and the scenario's direction would then invert it."""
    metrics = {metric.name: metric for metric in evidence.attempt.question.hypothesis.metrics}
    samples = [s for o in evidence.candidate.observations for s in (o.treatment, *o.baseline)]
    for i, measure in enumerate(evidence.candidate.measures):
        decides = measure.primary or measure.guardrail
        if decides and samples and not measure.higher_is_better and metrics[measure.metric].direction is None:
            values = (sample[i] for sample in samples)
            if all(max(value.values()) < 0 if isinstance(value, Mapping) else value < 0 for value in values):
                return measure.metric
    return None
