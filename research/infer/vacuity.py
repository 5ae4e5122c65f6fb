"""Whether a pass means anything: it does if all of the monitor's canaries trip."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from research._util.text import count, sentence, some
from research.errors import Rejected
from research.infer.baseline import Baseline, complete
from research.infer.calls import CheckerClient
from research.infer.findings import ExplorationResult, is_unhandled, is_violation
from research.infer.language import canaries
from research.infer.language.monitors import Monitor
from research.infer.probes import Probe
from research.infer.verdicts import CheckOutcome, Explored

_OWN = "its own canary"


class Claim(NamedTuple):
    monitor: Monitor
    canary: str | None
    """The one that came with it."""


@dataclass
class _Trial:
    """One monitor's canaries, and what became of them."""

    monitor: Monitor
    derived: dict[Probe, str]
    own: Probe | None = None
    notes: list[str] = field(default_factory=list)
    silent: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def canaries(self) -> dict[Probe, str]:
        return self.derived | ({self.own: _OWN} if self.own else {})

    def leave_out_own(self, why: object) -> None:
        self.own = None
        self.notes.append(sentence(f"Its own canary was left out: {why}"))

    def hear(self, canary: Probe, findings: Collection[ExplorationResult]) -> None:
        if any(finding.kind == "failed" and self._is_meant(canary, finding) for finding in findings):
            return
        if doubts := [finding.why for finding in findings if finding.kind != "passed"]:
            self.doubts.append(doubts[0])
        else:
            self.silent.append(self.canaries[canary])

    def _is_meant(self, canary: Probe, finding: ExplorationResult) -> bool:
        if canary == self.own:
            return is_violation(finding.why) or is_unhandled(finding.why)
        return finding.message.endswith(canaries.marker(self.monitor))


def _trial(probe: Probe, claim: Claim) -> _Trial:
    stem, monitor = probe.prefix.removesuffix("_"), claim.monitor
    made = enumerate(canaries.derive(monitor), 1)
    trial = _Trial(monitor, {Probe.of(Monitor(c.code), f"{stem}c{number}x_"): c.what for number, c in made})
    if claim.canary and not (trial.derived or canaries.refuses_some_event(monitor)):
        trial.leave_out_own("the monitor itself objects to nothing")
    elif claim.canary:
        try:
            trial.own = Probe.of(Monitor(claim.canary), f"{stem}c0x_")
        except Rejected as error:
            trial.leave_out_own(error)
    return trial


def outcomes(
    call: CheckerClient, baseline: Baseline, passed: Mapping[Probe, Claim]
) -> dict[Probe, CheckOutcome]:
    trials = {probe: _trial(probe, claim) for probe, claim in passed.items()}
    given = {trial.own: trial for trial in trials.values() if trial.own}
    for canary, error in call.compile(list(given)).items():
        given[canary].leave_out_own(error)
    owners = {canary: trial for trial in trials.values() for canary in trial.canaries}
    finished = complete(baseline)
    for canary, findings in call.explore(finished, list(owners), steps=False).items():
        owners[canary].hear(canary, findings.values())
    explored = Explored(
        schedules=call.bound.schedules,
        max_steps=call.bound.max_steps,
        seed=call.bound.seed,
        tests=tuple(case.name for case in finished),
        left_out=tuple(case.name for case in baseline if case not in finished),
    )
    return {probe: _outcome(trial, explored) for probe, trial in trials.items()}


def _outcome(trial: _Trial, bound: Explored) -> CheckOutcome:
    scope = f"{count(bound.schedules, 'schedule')} of {some(bound.tests)}, with seed {bound.seed}"
    verdict, detail = _verdict(trial, scope)
    notes = list(trial.notes)
    if bound.left_out:
        notes.append(
            f"It says nothing about {some(bound.left_out)}, where the project fails or reaches a limit by itself."
        )
    return CheckOutcome.model_validate(
        {
            "verdict": verdict,
            "detail": " ".join([detail, *notes]),
            "bound": bound,
            "canaries": len(trial.canaries),
            "canaries_tripped": len(trial.canaries) - len(trial.silent) - len(trial.doubts),
        }
    )


def _verdict(trial: _Trial, scope: str) -> tuple[str, str]:
    number = len(trial.canaries)
    if canaries.asserts_only_truisms(trial.monitor):
        return "VACUOUS", "What it asserts is true of any system."
    if trial.silent == [_OWN]:
        return "VACUOUS", f"Its own canary never fails in {scope}."
    if trial.silent:
        hint = " Write `if (bad) { assert false; }` as `assert !bad;`." * (
            "`assert false`" in trial.silent[0]
        )
        return "VACUOUS", sentence(
            f"{some(trial.silent)} is never reached with its guards true in {scope}"
        ) + hint
    if trial.doubts:
        return "INCONCLUSIVE", f"It passes, but a canary gave no answer: {sentence(trial.doubts[0])}"
    if not number:
        return (
            "UNKNOWN-VACUITY",
            f"No violation in {scope}, but it has no assertion or hot state to make a canary of.",
        )
    tripped = "Its canary trips" if number == 1 else f"All {number} canaries trip"
    return "HOLDS-BOUNDED", f"No violation in {scope}. {tripped}."
