"""The step from explorations to verdicts: whether a monitor fails, and whose failure it is."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from research._util.base_model import Frozen
from research._util.text import sentence
from research.infer import vacuity
from research.infer.admission import GatedMonitor
from research.infer.baseline import Baseline, complete
from research.infer.checkers import Bound
from research.infer.client import CheckerClient
from research.infer.findings import ExplorationResult
from research.infer.probes import Probe
from research.infer.vacuity import CanaryEvidence
from research.infer.verdicts import THEN, CheckOutcome, Explored

ByCase: TypeAlias = Mapping[str, ExplorationResult]


class Explorations(NamedTuple):
    """All that the checker found. Monitors are known by their prefixes, and canaries by their monitor's."""

    bound: Bound
    baseline: ByCase
    monitors: Mapping[str, ByCase]
    canaries: Mapping[str, CanaryEvidence]


class CheckOutcomes(Frozen):
    by_prefix: dict[str, CheckOutcome]


def explore(
    client: CheckerClient, baseline: Baseline, monitors: Mapping[Probe, GatedMonitor]
) -> Explorations:
    """Run the monitors, and then the canaries of those that pass."""
    alone, finished = {case.name: result for case, result in baseline.items()}, complete(baseline)
    found = {
        probe.prefix: {case.name: result for case, result in results.items()}
        for probe, results in client.explore(baseline, list(monitors), steps=True).items()
    }
    passed = {p: each for p, each in monitors.items() if finished and not _troubles(found[p.prefix], alone)}
    canaries = {probe.prefix: each for probe, each in vacuity.explore(client, finished, passed).items()}
    return Explorations(client.bound, alone, found, canaries)


def _troubles(results: ByCase, baseline: ByCase) -> ByCase:
    """Return the results that keep a monitor from passing. One that only repeats the project's own does not."""
    return {case: each for case, each in results.items() if each != baseline[case] or each.kind == "unpaid"}


def decide(explorations: Explorations) -> CheckOutcomes:
    """Return each monitor's outcome. A failure counts in any test case, a pass only where the project finishes."""
    bound, baseline, monitors, canaries = explorations
    explored = Explored(
        **bound.model_dump(exclude={"seconds"}),
        tests=tuple(case for case, result in baseline.items() if result.kind == "passed"),
        left_out=tuple(case for case, result in baseline.items() if result.kind != "passed"),
    )
    found = {}
    for prefix, results in monitors.items():
        if prefix in canaries:
            found[prefix] = vacuity.outcome(canaries[prefix], explored)
        elif failed := next((case for case, result in results.items() if result.kind == "failed"), None):
            found[prefix] = _failure(failed, results[failed], baseline[failed], bound.seed)
        else:
            found[prefix] = _inconclusive(_troubles(results, baseline) or results)
    return CheckOutcomes(by_prefix=found)


def _counterexample(result: ExplorationResult) -> str:
    return f"{result.steps}\n{THEN}{result.why}".lstrip()


def _failure(case: str, result: ExplorationResult, system: ExplorationResult, seed: int) -> CheckOutcome:
    # The project's own spec fails in that schedule in the same words. A common message alone would be no proof.
    is_systems = system.kind == "cut" and result.repeats(system, with_place=False)
    detail = f"In {case}, schedule {result.schedules:,} of seed {seed}: {sentence(result.why)}"
    return CheckOutcome(
        verdict="FAILS",
        owner="sut" if is_systems else "monitor",
        detail=f"{detail} The project fails so by itself." if is_systems else detail,
        counterexample=_counterexample(result),
        failed_at=result.schedules,
    )


def _inconclusive(results: ByCase) -> CheckOutcome:
    if not results:
        return CheckOutcome(
            verdict="INCONCLUSIVE", detail="Nothing ran: the project has no test case. Add one."
        )
    case, result = min(results.items(), key=lambda item: item[1].kind != "cut")
    if result.kind != "cut":
        return CheckOutcome(verdict="INCONCLUSIVE", detail=f"In {case}: {sentence(result.why)}")
    return CheckOutcome(
        verdict="INCONCLUSIVE",
        owner="sut",
        detail=f"The project fails by itself in {case}, at schedule {result.schedules:,}, which "
        f"proves nothing about this monitor. {sentence(result.why)}",
        counterexample=_counterexample(result),
        failed_at=result.schedules,
    )
