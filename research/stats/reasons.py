"""The sentence or two that tell a user why a candidate got its verdict."""

import math
from collections.abc import Sequence

from research._util.text import count
from research.stats.change import Change
from research.stats.confirm import Decision
from research.stats.model import MIN_ROUNDS, Settings, Threshold
from research.stats.outcomes import CandidateOutcome, ScreeningStep
from research.stats.summary import EffectSummary


def _still_possible(change: Change) -> str:
    if math.isinf(change.high):
        return "The runs do not bound the gain yet."
    if change.high <= 0:
        return "No gain was seen."
    return f"A gain of up to {change.size(change.high)} is still possible."


def _seen(summary: EffectSummary, noun: str) -> str:
    contrast = summary.reading.contrast
    seen = f"{summary.change} in {count(len(summary.values.treatment), noun)}"
    if summary.values.cases:
        seen += f" of {count(len(summary.values.cases[0]), 'case')}"
    if len(contrast.parts) == 1:
        return seen
    if contrast.scale == "share":
        return f"{seen}, as the mean of {len(contrast.parts)} scenarios, each relative to its larger arm"
    average = "geometric mean" if contrast.scale == "ratio" else "mean"
    return f"{seen}, as the {average} of {len(contrast.parts)} scenarios"


def _screening(step: ScreeningStep, summary: EffectSummary, settings: Settings) -> str:
    opening = {
        "undecided": "Screening is unfinished",
        "promising": "Promising, not yet confirmed",
        "passed-over": f"Promising, but not among the top {settings.top_k}",
        "dropped": "Not promising",
        "harmful": "Looks clearly worse, not confirmed",
    }[step]
    return f"{opening}: {_seen(summary, 'screening run')}. {_still_possible(summary.change)}"


def _amount(amount: Threshold | None) -> str:
    if amount is None:
        return ""
    return f"{100 * amount.value:g}%" if amount.relative else f"{amount.value:g}"


def _culprit(decision: Decision, summary: EffectSummary, overall: str) -> str:
    [measure] = summary.reading.contrast.measures
    subject, limit = f"{measure.metric} in {measure.scenario}", _amount(measure.guardrail)
    opening = {
        "guardrail-broken": f"Breaks the guardrail of {limit} on {subject}",
        "guardrail-open": f"Not shown to keep the guardrail of {limit} on {subject}",
        "trade-off": f"A trade-off, shown worse for {subject}",
        "scenario-open": f"It may be worse for {subject}",
    }[decision.finding]
    return f"{opening}: {summary.change}. Overall: {overall}."


def _unfinished(decision: Decision, settings: Settings) -> str:
    if settings.last_round < MIN_ROUNDS:
        return f"A verdict needs at least {MIN_ROUNDS} rounds"
    if decision.rounds >= settings.last_round:
        return "Undecided at the limit of reps"
    return "Confirmation is unfinished"


def _caveat(decision: Decision) -> str:
    bounds, wanted = decision.overall.estimate, decision.min_effect
    if bounds.constant and decision.rounds >= MIN_ROUNDS:
        return "Each arm always gave the same value, so this holds for this seed and input only."
    if decision.finding == "better" and wanted is not None and bounds.lower < wanted:
        verb = "is" if bounds.upper < wanted else "may be"
        asked = next(filter(None, (measure.min_effect for measure in decision.overall.contrast.measures)))
        return f"That {verb} less than the minEffect of {_amount(asked)}."
    if bounds.stalled:
        return "One run was so much worse that it could undo the gain if it recurs."
    if bounds.limited_by_cases and decision.finding == "no-difference":
        return "Only more cases can narrow that."
    return ""


def reason(
    verdict: CandidateOutcome,
    overall: EffectSummary | None,
    each: Sequence[EffectSummary],
    settings: Settings,
) -> str:
    """Explain a verdict. `each` has one summary for each measure."""
    basis = verdict.basis
    if overall is None:
        if basis == "passed-over":
            return f"Not run: only the first {settings.top_k} are confirmed."
        return "Not run yet."
    if not isinstance(basis, Decision):
        return _screening(basis, overall, settings)
    seen = _seen(overall, "fresh round")
    if basis.culprit is not None:
        sentences = [_culprit(basis, each[basis.culprit], seen)]
    elif basis.finding in ("better", "worse"):
        sentences = [f"{seen}."]
    else:
        opening = "Not shown different" if basis.finding == "no-difference" else _unfinished(basis, settings)
        sentences = [f"{opening}: {seen}.", _still_possible(overall.change)]
    return " ".join([*sentences, _caveat(basis)]).strip()
