"""The sentence or two that tell a user why a candidate got its verdict."""

import math
from collections.abc import Sequence

from research._util.text import count
from research.stats.change import Change
from research.stats.confirm import Decision
from research.stats.model import MIN_ROUNDS, Candidate, Settings, Threshold
from research.stats.outcomes import CandidateOutcome, ScreeningStep
from research.stats.stalls import stalls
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


def _taken_away(candidate: Candidate, decision: Decision, settings: Settings) -> str | None:
    """Return why a gain that the confirmation showed does not count."""
    if decision.finding == "stalls":
        found = stalls(candidate)
        if not found.seen:
            return f"there was no gain over all {found.rounds} rounds in which it was watched"
        return f"it stalled in {found.seen} of {found.rounds} runs, by enough that stalls may undo the gain"
    return {
        "layout-open": "it has yet to hold in builds with other layouts of the code",
        "layout-luck": f"it did not hold over {settings.layouts} builds with other layouts of the code",
        "input-luck": "ideas change sides between the two inputs, so that can be the luck of this one",
    }.get(decision.finding)


def _unwatched(candidate: Candidate, settings: Settings) -> str:
    if not settings.watch_runs or len(candidate.rounds("watch")) >= settings.watch_runs:
        return ""
    return f"A stall in up to {stalls(candidate).greatest_rate:.0%} of runs is not ruled out."


def reason(
    candidate: Candidate,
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
    if cause := _taken_away(candidate, basis, settings):
        return f"{seen}, but {cause}."
    if basis.culprit is not None:
        sentences = [_culprit(basis, each[basis.culprit], seen)]
    elif basis.finding in ("better", "worse"):
        sentences = [f"{seen}."]
    else:
        opening = "Not shown different" if basis.finding == "no-difference" else _unfinished(basis, settings)
        sentences = [f"{opening}: {seen}.", _still_possible(overall.change)]
    unwatched = _unwatched(candidate, settings) if verdict.outcome == "winner" else ""
    return " ".join(filter(None, [*sentences, _caveat(basis), unwatched]))
