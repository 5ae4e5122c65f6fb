"""The test of whether a pass means anything: it does if all of the monitor's canaries trip."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from research._util.text import count, sentence, some
from research.errors import Rejected
from research.infer.admission import GatedMonitor
from research.infer.baseline import Baseline
from research.infer.client import CheckerClient
from research.infer.findings import ExplorationResult, is_unhandled, is_violation
from research.infer.language import canaries
from research.infer.language.canaries import Canary
from research.infer.language.monitors import Monitor
from research.infer.probes import Probe
from research.infer.verdicts import CheckOutcome, Explored, Name


@dataclass
class CanaryEvidence:
    """One monitor's canaries, each with its results in the test cases."""

    marker: str
    has_only_truisms: bool
    results: list[tuple[Canary, list[ExplorationResult]]] = field(default_factory=list)
    own_left_out: str | None = None
    """The reason why the canary that came with the candidate was not checked."""

    def trips(self, canary: Canary, result: ExplorationResult) -> bool:
        """True if the canary failed in the way that it was meant to."""
        if canary.is_own:
            return result.kind == "failed" and (is_violation(result.why) or is_unhandled(result.why))
        return result.kind == "failed" and result.message.endswith(self.marker)


def explore(
    client: CheckerClient, finished: Baseline, passed: Mapping[Probe, GatedMonitor]
) -> dict[Probe, CanaryEvidence]:
    """Run the canaries of the monitors that passed, in the test cases that the project finishes."""
    found: dict[Probe, CanaryEvidence] = {}
    planned: dict[Probe, tuple[Canary, CanaryEvidence]] = {}
    for probe, gated in passed.items():
        stem, monitor = probe.prefix.removesuffix("_"), Monitor(gated.code)
        derived = list(canaries.derive(monitor))
        has_only_truisms = any(monitor.assertions()) and not derived
        found[probe] = evidence = CanaryEvidence(canaries.marker(monitor), has_only_truisms)
        for number, canary in enumerate(derived, 1):
            planned[Probe.of(Monitor(canary.code), f"{stem}c{number}x_")] = canary, evidence
        if gated.canary and not (derived or canaries.refuses_some_event(monitor)):
            evidence.own_left_out = "the monitor itself objects to nothing"
        elif gated.canary:
            own = Canary("its own canary", gated.canary, is_own=True)
            try:
                planned[Probe.of(Monitor(own.code), f"{stem}c0x_")] = own, evidence
            except Rejected as error:
                evidence.own_left_out = str(error)
    for probe, why in client.compile([p for p, (canary, _) in planned.items() if canary.is_own]).items():
        planned.pop(probe)[1].own_left_out = why
    for probe, results in client.explore(finished, list(planned), steps=False).items():
        canary, evidence = planned[probe]
        evidence.results.append((canary, list(results.values())))
    return found


def outcome(evidence: CanaryEvidence, bound: Explored) -> CheckOutcome:
    """Return the outcome of a monitor that passed."""
    silent, doubts = [], []
    for canary, results in evidence.results:
        if any(evidence.trips(canary, result) for result in results):
            continue
        if unfinished := [result.why for result in results if result.kind != "passed"]:
            doubts.append(unfinished[0])
        else:
            silent.append(canary)
    verdict, detail = _verdict(evidence, silent, doubts, bound)
    if evidence.own_left_out is not None:
        detail += " " + sentence(f"Its own canary was left out: {evidence.own_left_out}")
    if bound.left_out:
        tests = some(bound.left_out)
        detail += f" It says nothing about {tests}, where the project fails or reaches a limit by itself."
    number = len(evidence.results)
    tripped = number - len(silent) - len(doubts)
    return CheckOutcome(
        verdict=verdict, detail=detail, bound=bound, canaries=number, canaries_tripped=tripped
    )


def _verdict(
    evidence: CanaryEvidence, silent: Sequence[Canary], doubts: Sequence[str], bound: Explored
) -> tuple[Name, str]:
    scope = f"{count(bound.schedules, 'schedule')} of {some(bound.tests)}, with seed {bound.seed}"
    if evidence.has_only_truisms:
        return "VACUOUS", "What it asserts is true of any system."
    if len(silent) == 1 and silent[0].is_own:
        return "VACUOUS", f"Its own canary never fails in {scope}."
    if silent:
        names = some(canary.what for canary in silent)
        hint = " Write `if (bad) { assert false; }` as `assert !bad;`." if silent[0].is_assert_false else ""
        return "VACUOUS", sentence(f"{names} is never reached with its guards true in {scope}") + hint
    if doubts:
        return "INCONCLUSIVE", f"It passes, but a canary gave no answer: {sentence(doubts[0])}"
    if not (number := len(evidence.results)):
        why = "it has no assertion or hot state to make a canary of"
        return "UNKNOWN-VACUITY", f"No violation in {scope}, but {why}."
    tripped = "Its canary trips" if number == 1 else f"All {number} canaries trip"
    return "HOLDS-BOUNDED", f"No violation in {scope}. {tripped}."
