"""From explorations to verdicts: whether a monitor fails, and whose failure it is."""

from collections.abc import Mapping

from research._util.text import sentence
from research.infer import vacuity
from research.infer.baseline import Baseline, complete
from research.infer.calls import UNPAID, CheckerClient
from research.infer.findings import ExplorationResult
from research.infer.probes import Case, Probe
from research.infer.vacuity import Claim
from research.infer.verdicts import THEN, CheckOutcome


def outcomes(
    call: CheckerClient, baseline: Baseline, claims: Mapping[Probe, Claim]
) -> dict[Probe, CheckOutcome]:
    """For monitors that compile. A failure counts in any test case, and a pass only where the project finishes."""
    found, passed, finished = {}, {}, complete(baseline)
    for probe, findings in call.explore(baseline, list(claims), steps=True).items():
        failed = next((case for case, finding in findings.items() if finding.kind == "failed"), None)
        # Where the project does not finish, a monitor that gets as far has the project's own finding.
        troubles = {case: f for case, f in findings.items() if f != baseline[case] or f == UNPAID}
        if failed:
            found[probe] = _failure(failed, findings[failed], baseline[failed], call.bound.seed)
        elif troubles or not finished:
            found[probe] = _inconclusive(troubles or findings)
        else:
            passed[probe] = claims[probe]
    return found | vacuity.outcomes(call, baseline, passed)


def _counterexample(finding: ExplorationResult) -> str:
    return f"{finding.steps}\n{THEN}{finding.why}".lstrip()


def _failure(case: Case, finding: ExplorationResult, system: ExplorationResult, seed: int) -> CheckOutcome:
    # The project's own spec fails in that schedule in the same words. A common message alone would be no proof.
    is_systems = system.kind == "cut" and finding.repeats(system, with_place=False)
    detail = f"In {case.name}, schedule {finding.schedules:,} of seed {seed}: {sentence(finding.why)}"
    return CheckOutcome(
        verdict="FAILS",
        owner="sut" if is_systems else "monitor",
        detail=detail + " The project fails so by itself." * is_systems,
        counterexample=_counterexample(finding),
        failed_at=finding.schedules,
    )


def _inconclusive(findings: Mapping[Case, ExplorationResult]) -> CheckOutcome:
    if not findings:
        return CheckOutcome(
            verdict="INCONCLUSIVE", detail="Nothing ran: the project has no test case. Add one."
        )
    case, finding = min(findings.items(), key=lambda item: item[1].kind != "cut")
    if finding.kind != "cut":
        return CheckOutcome(verdict="INCONCLUSIVE", detail=f"In {case.name}: {sentence(finding.why)}")
    return CheckOutcome(
        verdict="INCONCLUSIVE",
        owner="sut",
        detail=f"The project fails by itself in {case.name}, at schedule {finding.schedules:,}, which "
        f"proves nothing about this monitor. {sentence(finding.why)}",
        counterexample=_counterexample(finding),
        failed_at=finding.schedules,
    )
