"""From evidence to the fields of a verdict, for sweep, compare and climb alike.

A fault outranks a doubt, and a doubt outranks the statistics. A new verdict gets its name in `VerdictName`, which is
in `store/models.py` because results keep it, and then:

- if a single run shows it, as a crash does, it is a fault in `evidence.py`, with its action in `ACTIONS`;
- if it takes away a measured result, it is a doubt in `doubts.py`, which brings its own action.
"""

from typing import Any, Self

from research import stats
from research.experiment import doubts
from research.experiment.evidence import Evidence
from research.store.models import Estimate, JudgedEstimate, MetricEffect, VerdictName

ACTIONS: dict[VerdictName, str] = {
    "winner": "Review the change and apply it: `research export {id}`.",
    "loser": "Drop it.",
    "neutral": "Drop it, or set `minEffect` if a smaller gain would matter.",
    "screened-out": "Drop it, or set `minEffect` if a smaller gain would matter.",
    "insufficient-data": "Sweep again to continue, with more runs or time if they were capped.",
    "failed": "Fix the treatment, then sweep again.",
    "baseline-broken": "Fix the baseline or its scenario, then sweep again.",
    "transport-error": "Run `research doctor`, then sweep again.",
    "duplicate": "Remove it from the queue, and see the verdict for {twin}.",
    "rejected": "Fix the change, or remove it from the queue.",
    "malformed": "Fix the entry in the queue.",
}


class Assessment(JudgedEstimate):
    """The fields of a `Verdict` that follow from the runs."""

    verdict: VerdictName
    reason: str
    action: str | None = None
    """The next action, if it is not the verdict's usual one."""
    warnings: tuple[str, ...] = ()
    metrics: tuple[MetricEffect, ...] = ()
    is_overruled: bool = False
    """True if a fault or a doubt has replaced the verdict of the statistics."""

    @classmethod
    def of(cls, conclusion: stats.Conclusion) -> Self:
        """Return what the statistics alone say."""
        return cls(
            verdict=conclusion.outcome,
            reason=conclusion.reason,
            q_value=conclusion.q_value,
            estimate=conclusion.stage and ("screening" if conclusion.stage == "screen" else "confirmation"),
            gain=conclusion.gain,
            guaranteed_gain=conclusion.guaranteed_gain,
            metrics=tuple(map(_metric_effect, conclusion.effects)),
            **(_numbers(conclusion.overall) if conclusion.overall else {}),
        )

    def but(self, **changes: object) -> Self:
        """Return a copy with these fields changed."""
        return self.model_copy(update=changes)

    def overruled(self, verdict: VerdictName, reason: str, action: str | None = None) -> Self:
        """Return a copy with another verdict. It keeps the estimates, and claims no gain."""
        no_gain = dict.fromkeys(("q_value", "gain", "guaranteed_gain"))
        return self.but(verdict=verdict, reason=reason, action=action, is_overruled=True, **no_gain)

    def verdict_fields(self, usual_action: str) -> dict[str, Any]:
        fields = {name: value for name, value in self if name != "is_overruled"}
        return fields | {"action": self.action or usual_action}


def assess(evidence: Evidence, conclusion: stats.Conclusion) -> Assessment:
    """Return the verdict of the statistics, unless a fault or a doubt overrules it."""
    objection = evidence.fault or doubts.strongest(evidence, conclusion)
    is_winner = conclusion.outcome == "winner" and not objection
    warnings = doubts.warnings(evidence, conclusion.effects, is_winner=is_winner)
    found = Assessment.of(conclusion).but(
        warnings=tuple(warnings), n_runs=evidence.n_runs, n_errors=evidence.n_errors
    )
    return found.overruled(*objection) if objection else found


def _numbers(effect: stats.Effect) -> dict[str, Any]:
    return {name: getattr(effect, "n" if name == "n_reps" else name) for name in Estimate.model_fields}


def _metric_effect(effect: stats.Effect) -> MetricEffect:
    measure = effect.measure
    return MetricEffect(
        scenario=measure.scenario,
        metric=measure.metric,
        direction="higher-is-better" if measure.higher_is_better else "lower-is-better",
        role="primary" if measure.primary else "guardrail" if measure.guardrail else "shown",
        **_numbers(effect),
    )
