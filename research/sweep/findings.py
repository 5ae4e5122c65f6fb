"""Effects and intervals for every attempt of a sweep."""

from typing import Any, Literal

from research import stats
from research._util.base_model import Frozen
from research.experiment import doubts
from research.store.models import Estimate, MetricEffect
from research.sweep.evidence import Evidence, Fault, gather
from research.sweep.session import Sweep


class Aggregate(Frozen):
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
    doubt: doubts.Doubt | None
    warnings: tuple[str, ...]
    n_runs: int
    n_errors: int
    seeds: tuple[int, ...]
    measured_in: tuple[str, ...]


class Aggregates(Frozen):
    by_id: dict[str, Aggregate]


def aggregate(sweep: Sweep) -> Aggregates:
    if not sweep.attempts:
        return Aggregates(by_id={})
    record = gather(sweep)
    conclusions = stats.conclude(record.candidates, record.settings, seed=sweep.seed)
    return Aggregates(
        by_id={e.candidate.id: _finding(e, conclusions[e.candidate.id]) for e in record.evidence}
    )


def _finding(evidence: Evidence, conclusion: stats.Conclusion) -> Aggregate:
    return Aggregate(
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
        doubt=doubts.strongest(evidence, conclusion),
        warnings=tuple(doubts.warnings(evidence, conclusion)),
        n_runs=evidence.n_runs,
        n_errors=evidence.n_errors,
        seeds=evidence.seeds,
        measured_in=evidence.measured_in,
    )


def numbers(conclusion: stats.Conclusion) -> dict[str, Any]:
    """As a verdict has them, for a conclusion that skipped screening."""
    return {
        **dict(_estimate(conclusion.overall) if conclusion.overall else Estimate()),
        **{name: getattr(conclusion, name) for name in ("q_value", "gain", "guaranteed_gain")},
        "metrics": tuple(map(_metric_effect, conclusion.effects)),
        "estimate": "confirmation" if conclusion.stage else None,
    }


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
