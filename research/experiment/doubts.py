"""Reasons outside the statistics not to believe a result. Each can take a win away, and none can give one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from statistics import mean
from typing import NamedTuple

from research import stats
from research._util.text import count
from research.experiment.evidence import Evidence
from research.experiment.samples import LargeInteger
from research.spec.hypothesis import HARNESS_METRICS
from research.stats.metric_kinds import sounds_like_a_cost
from research.verdicts import VerdictName

_LOPSIDED = 0.05
"""A treatment's transport failures are its own doing if equally reliable arms differ so much this rarely."""
_FEWEST_GAPS = 100
"""A difference of fewer gaps between floats than this is wrong by over 1% after rounding."""


class Doubt(NamedTuple):
    """A verdict that replaces that of the statistics."""

    verdict: VerdictName
    reason: str
    action: str


def strongest(evidence: Evidence, conclusion: stats.Conclusion) -> Doubt | None:
    """Return the first doubt that applies. Those after the test for `winner` apply only to a win."""
    if metric := _negated(evidence):
        return _ask_direction(
            metric,
            f"Every value of {metric} is negative, and only the scenario says lower-is-better. "
            "It may be negated already, so the better side is unknown.",
        )
    if conclusion.outcome != "insufficient-data" and (metric := _undirected_cost(evidence)):
        return _ask_direction(
            metric,
            f"{metric} sounds like a cost, but without a direction a higher value would count as better.",
        )
    if metric := _lost_in_rounding(evidence.candidate):
        return Doubt(
            verdict="insufficient-data",
            reason=f"The arms differ in {metric} only in digits that a float cannot hold.",
            action=f"Print {metric} less a constant, or make it a guardrail if it is a checksum.",
        )
    if conclusion.outcome != "winner":
        return None
    if evidence.failed_on_same_inputs:
        return Doubt(
            verdict="failed",
            reason=f"It did better this time, but failed on the same inputs in the sweep {evidence.failed_in}.",
            action="Find the cause of that failure. Any change to the treatment or its scenario starts afresh.",
        )
    if _discards_runs(evidence):
        return Doubt(
            verdict="failed",
            reason=f"{_transport(evidence)} Its remaining runs are not a fair sample.",
            action="Make the command exit with 75 only for failures that the treatment has no part in.",
        )
    return _moved_guardrail(evidence)


def warnings(evidence: Evidence, effects: Sequence[stats.Effect], *, is_winner: bool) -> Iterator[str]:
    """Yield what a reader should know, though it does not change the verdict."""
    guardrails = (e.measure for e in effects if e.measure.guardrail and not e.measure.primary)
    assumed = {m.metric: m.higher_is_better for m in guardrails if m.metric in _undirected(evidence)}
    for name, is_higher in assumed.items():
        way = "higher" if is_higher else "lower"
        yield f"The guardrail {name} has no `direction`, and was taken as {way}-is-better."
    if is_winner and evidence.is_layout_fixed:
        yield "The code could not be built with another layout, so a small gain may be the luck of this build."
    if is_winner and evidence.failed_in:
        yield f"The same change failed in the sweep {evidence.failed_in}."
    if is_winner and evidence.treatment_tries.failures:
        yield _transport(evidence)


def _pairs(observations: Sequence[stats.Observation], index: int) -> Iterator[tuple[float, list[float]]]:
    """Yield a measure's value in the treatment beside those in the baseline, for each round and case."""
    for seen in observations:
        values = (sample[index] for sample in (seen.treatment, *seen.baseline))
        own, *others = (value if isinstance(value, Mapping) else {"": value} for value in values)
        yield from ((value, [other[case] for other in others]) for case, value in own.items())


def _exact(value: float) -> Fraction:
    return Fraction(value.exact if isinstance(value, LargeInteger) else value)


def _differences(pairs: Sequence[tuple[float, list[float]]]) -> list[Fraction]:
    return [_exact(own) - mean(map(_exact, others)) for own, others in pairs]


def _rounding(pairs: Sequence[tuple[float, list[float]]]) -> float:
    """Return the widest gap between floats at any whole number that was rounded, or 0 if none was."""
    values = (value for own, others in pairs for value in (own, *others))
    return max((math.ulp(value) for value in values if isinstance(value, LargeInteger)), default=0)


def _lost_in_rounding(candidate: stats.Candidate) -> str | None:
    for index, measure in enumerate(candidate.measures):
        pairs = list(_pairs(candidate.observations, index)) if measure.primary else []
        if (gap := _rounding(pairs)) and 0 < max(map(abs, _differences(pairs))) < _FEWEST_GAPS * gap:
            return measure.metric
    return None


def _moved_guardrail(evidence: Evidence) -> Doubt | None:
    """Check what the statistics cannot: a guardrail without a direction, and digits that a float lacks."""
    for index, measure in enumerate(evidence.candidate.measures):
        name, tolerance = measure.metric, measure.guardrail
        if not tolerance or not (pairs := list(_pairs(evidence.candidate.rounds("confirm"), index))):
            continue
        differences = _differences(pairs)
        limit = tolerance.absolute(mean(mean(map(float, others)) for _, others in pairs))
        if name in _undirected(evidence) and not measure.primary:
            # With no tolerance it is a checksum, whose changes in two cases or rounds must not cancel.
            if abs(mean(differences)) > limit or (not tolerance.value and any(differences)):
                return _ask_direction(
                    name, f"The guardrail {name} moved by more than its tolerance, and has no direction."
                )
        elif _rounding(pairs) and (loss := -measure.sign * mean(differences)) > limit:
            return Doubt(
                verdict="loser",
                reason=f"Breaks the guardrail on {name}, which is worse by {float(loss):,g}.",
                action="Drop it.",
            )
    return None


def _ask_direction(metric: str, reason: str) -> Doubt:
    action = f'Give the metric its own direction: {{"name": "{metric}", "direction": "..."}}.'
    return Doubt(verdict="insufficient-data", reason=reason, action=action)


def _undirected(evidence: Evidence) -> set[str]:
    """Return the printed metrics that have no direction of their own."""
    return {m.name for m in evidence.design.metrics if m.direction is None and m.name not in HARNESS_METRICS}


def _undirected_cost(evidence: Evidence) -> str | None:
    """Return the deciding metric if it is a positive time or loss, and only the default says higher is better."""
    design, candidate = evidence.design, evidence.candidate
    name = design.metrics[0].name
    if name not in _undirected(evidence) or any(scenario.direction for scenario in design.scenarios):
        return None
    deciding = (
        i for i, measure in enumerate(candidate.measures) if measure.primary and measure.higher_is_better
    )
    is_positive = any(own > 0 for i in deciding for own, _ in _pairs(candidate.observations, i))
    return name if is_positive and sounds_like_a_cost(name) else None


def _negated(evidence: Evidence) -> str | None:
    """Return a lower-is-better metric that seems negated already, which the scenario's direction would invert."""
    samples = [s for o in evidence.candidate.observations for s in (o.treatment, *o.baseline)]
    for i, measure in enumerate(evidence.candidate.measures):
        decides = measure.primary or measure.guardrail
        if decides and samples and not measure.higher_is_better and measure.metric in _undirected(evidence):
            values = (sample[i] for sample in samples)
            if all(max(value.values()) < 0 if isinstance(value, Mapping) else value < 0 for value in values):
                return measure.metric
    return None


def _transport(evidence: Evidence) -> str:
    ours, theirs = evidence.treatment_tries, evidence.baseline_tries
    return (
        f"The treatment had {count(ours.failures, 'transport failure')} in {ours.total} tries, "
        f"and the baseline {theirs.failures} in {theirs.total}."
    )


def _discards_runs(evidence: Evidence) -> bool:
    """True if the treatment had too many retries, by Fisher's exact test. Retries could hide its bad runs."""
    ours, theirs = evidence.treatment_tries, evidence.baseline_tries
    failures = ours.failures + theirs.failures
    ways = sum(
        math.comb(ours.total, own) * math.comb(theirs.total, failures - own)
        for own in range(ours.failures, failures + 1)
    )
    return ways / math.comb(ours.total + theirs.total, failures) < _LOPSIDED
