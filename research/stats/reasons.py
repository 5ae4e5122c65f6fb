"""The sentence or two that tell a user why a candidate got its verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from research.stats.confirm import Judgement, Reading
from research.stats.model import MIN_ROUNDS, Measure, Settings
from research.stats.series import mean, primaries
from research.stats.verdicts import Place, Verdict


@dataclass(frozen=True, slots=True)
class Scale:
    """Writes gains as percentages of the baseline or, where that is about zero, in the metric's unit."""

    baseline: float | None

    @classmethod
    def of(cls, reading: Reading, *, combined: bool = False) -> "Scale":
        values = reading.series.baseline
        if combined:
            return cls(1.0)
        return cls(abs(mean(values)) if min(values) > 0 or max(values) < 0 else None)

    def size(self, gain: float, sign: str = "") -> str:
        if self.baseline is None:
            return f"{gain + 0.0:{sign}.3g}"
        percent = 100 * gain / self.baseline + 0.0
        return f"{percent:{sign},.0f}%" if abs(percent) >= 10 else f"{percent:{sign}.2g}%"

    def change(self, reading: Reading) -> str:
        bounds = reading.estimate
        text = f"{self.size(abs(bounds.gain))} {'worse' if bounds.gain < 0 else 'better'}"
        text = text if bounds.gain else "no change"
        if math.isinf(bounds.upper) or bounds.lower == bounds.upper:
            return text
        return f"{text} (gain {self.size(bounds.lower, '+')} to {self.size(bounds.upper, '+')})"

    def still_possible(self, reading: Reading) -> str:
        upper = reading.estimate.upper
        if math.isinf(upper):
            return "The runs do not bound the gain yet."
        return f"A gain of up to {self.size(upper)} is still possible." if upper > 0 else "No gain was seen."


def _count(n: int, noun: str) -> str:
    return f"{n} {noun}{'' if n == 1 else 's'}"


def _screening(place: Place, reading: Reading, scale: Scale, settings: Settings) -> str:
    seen = f"{scale.change(reading)} in {_count(len(reading.series.treatment), 'screening run')}"
    opening = {
        "undecided": "Screening is unfinished",
        "promising": "Promising, not yet confirmed",
        "passed-over": f"Promising, but not among the top {settings.top_k}",
        "dropped": "Not promising",
        "harmful": "Looks clearly worse, not confirmed",
    }[place]
    return f"{opening}: {seen}. {scale.still_possible(reading)}"


def _culprit(judgement: Judgement, measure: Measure, reading: Reading, overall: str) -> str:
    scale = Scale.of(reading)
    subject = f"{measure.metric} in {measure.scenario}"
    limit = scale.size(measure.guardrail.absolute(mean(reading.series.baseline))) if measure.guardrail else ""
    opening = {
        "guardrail-broken": f"Breaks the guardrail of {limit} on {subject}",
        "guardrail-open": f"Not shown to keep the guardrail of {limit} on {subject}",
        "trade-off": f"A trade-off, shown worse for {subject}",
        "scenario-open": f"It may be worse for {subject}",
    }[judgement.finding]
    return f"{opening}: {scale.change(reading)}. Overall: {overall}."


def _unfinished(judgement: Judgement, settings: Settings) -> str:
    if settings.last_round < MIN_ROUNDS:
        return f"A verdict needs at least {MIN_ROUNDS} rounds"
    if judgement.rounds >= settings.last_round:
        return "Undecided at the limit of reps"
    return "Confirmation is unfinished"


def _caveat(judgement: Judgement, scale: Scale) -> str:
    bounds, wanted = judgement.overall.estimate, judgement.min_effect
    if bounds.constant and judgement.rounds >= MIN_ROUNDS:
        return "Each arm always gave the same value, so this holds for this seed and input only."
    if judgement.finding == "better" and wanted is not None and bounds.lower < wanted:
        verb = "is" if bounds.upper < wanted else "may be"
        return f"That {verb} less than the minEffect of {scale.size(wanted)}."
    if bounds.stalled:
        return "One run was so much worse that it could undo the gain if it recurs."
    if bounds.limited_by_cases and judgement.finding == "no-difference":
        return "Only more cases can narrow that."
    return ""


def reason(
    verdict: Verdict, measures: Sequence[Measure], readings: Sequence[Reading], settings: Settings
) -> str:
    """`readings` has one entry for each measure."""
    basis, reading = verdict.basis, verdict.overall
    if reading is None:
        if basis == "passed-over":
            return f"Not run: only the first {settings.top_k} are confirmed."
        return "Not run yet."
    scenarios = len(primaries(measures))
    scale = Scale.of(reading, combined=scenarios > 1)
    if not isinstance(basis, Judgement):
        return _screening(basis, reading, scale, settings)
    seen = scale.change(reading) + (
        f" over {scenarios} scenarios, relative to both arms' mean," if scenarios > 1 else ""
    )
    seen += f" in {_count(basis.rounds, 'fresh round')}"
    if reading.series.cases:
        seen += f" of {_count(len(reading.series.cases[0]), 'case')}"
    if basis.culprit is not None:
        sentences = [_culprit(basis, measures[basis.culprit], readings[basis.culprit], seen)]
    elif basis.finding in ("better", "worse"):
        sentences = [f"{seen}."]
    else:
        opening = "Not shown different" if basis.finding == "no-difference" else _unfinished(basis, settings)
        sentences = [f"{opening}: {seen}.", scale.still_possible(reading)]
    return " ".join([*sentences, _caveat(basis, scale)]).strip()
