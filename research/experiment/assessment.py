"""From evidence to the fields of a verdict, for sweep, compare and climb alike.

A fault outranks a doubt, and a doubt outranks the statistics.
"""

from typing import Any, Self

from research import stats
from research.experiment import doubts
from research.experiment.evidence import Evidence
from research.store.models import Estimate, JudgedEstimate, MetricEffect
from research.verdicts import VerdictName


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
            stall_rate=conclusion.stall_rate,
            n_watched=conclusion.n_watched,
            metrics=tuple(map(_metric_effect, conclusion.effects)),
            **(_numbers(conclusion.overall) if conclusion.overall else {}),
        )

    def but(self, **changes: object) -> Self:
        """Return a copy with these fields changed."""
        return self.model_copy(update=changes)

    def overruled(self, verdict: VerdictName, reason: str, action: str | None = None) -> Self:
        """Return a copy with another verdict. It keeps the estimates, and claims no gain."""
        no_gain = dict.fromkeys(("q_value", "gain", "guaranteed_gain", "stall_rate"))
        return self.but(verdict=verdict, reason=reason, action=action, is_overruled=True, **no_gain)

    def suspected(self, reason: str, action: str) -> Self:
        """Return a winner as a suspect, which keeps all its numbers."""
        return self.but(**as_suspect(self.reason, reason, action))

    def unreviewed(self) -> Self:
        """Return a winner as undecided, since the budget ended before its output could be judged."""
        reason = "It measured as better, but it takes more runs to tell whether its results are the same."
        return self.overruled("insufficient-data", reason)

    def verdict_fields(self, usual_action: str) -> dict[str, Any]:
        fields = {name: value for name, value in self if name != "is_overruled"}
        return fields | {"action": self.action or usual_action}


def as_suspect(win: str, reason: str, action: str) -> dict[str, str]:
    """Return the fields that make a winner a suspect. Of the reason for its `win`, the first sentence stays."""
    measured = win.partition(". ")[0].removesuffix(".")
    return {"verdict": "suspect", "reason": f"{reason} Measured: {measured}.", "action": action}


def assess(evidence: Evidence, conclusion: stats.Conclusion) -> Assessment:
    """Return the verdict of the statistics, unless a fault or a doubt overrules it."""
    objection = evidence.fault or doubts.strongest(evidence, conclusion)
    is_winner = conclusion.outcome == "winner" and not objection
    warnings = doubts.warnings(evidence, conclusion.effects, is_winner=is_winner)
    found = Assessment.of(conclusion).but(
        warnings=tuple(warnings),
        n_runs=evidence.n_runs,
        n_errors=evidence.n_errors,
        held_out=evidence.is_held_out,
        check_output=evidence.check_output,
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
