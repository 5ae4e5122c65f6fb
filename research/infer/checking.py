"""From explorations to verdicts: whose failure it is, and whether a pass means anything."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from research.errors import Rejected
from research.infer.calls import Caller, Case, Probe
from research.infer.exploring import Baseline, Finding, compile_all, explore, signature
from research.infer.language.monitors import TRIPPED, Monitor, without_prefixes
from research.infer.verdicts import Explored, Outcome
from research.text import brief, count, printable, sentence, some

_GIVEN = "its own canary"
_STEPS_SHOWN = 30
_SEEN = re.compile(
    r"<MonitorLog> (\S+) is processing event '(\w+)(?: with payload \((.*)\))?' in state '(\w+)'"
)


def probe(monitor: Monitor, prefix: str) -> Probe:
    return Probe(prefix, monitor.name, monitor.prefixed(prefix))


def counterexample(trace: str, own: Probe | None) -> str:
    """The events that the monitor saw or, for the system's own failure, the last steps."""
    lines = trace.partition("<ErrorLog>")[0].split("\n")[1:]
    if own is None:
        steps = [
            line.partition("> ")[2]
            for line in lines
            if line.startswith(("<SendLog>", "<StateLog>", "<AnnounceLog>"))
        ]
    else:
        seen = [match for match in map(_SEEN.match, lines) if match and own.prefix in match[1]]
        steps = [
            f"{m[2]} {(m[3] or '').replace(', >', ')').replace('<', '(').replace(':', '=')}".strip()
            for m in seen
        ]
    shown = [f"{number}. {brief(step, 400)}" for number, step in enumerate(steps[-_STEPS_SHOWN:], 1)]
    is_cut = len(steps) > _STEPS_SHOWN or "<TestLog>" not in trace[:100]
    return printable(without_prefixes("\n".join(["(earlier steps are left out)"] * is_cut + shown)))


@dataclass
class Checking:
    call: Caller
    baseline: Baseline
    jobs: int

    def outcomes(self, monitors: Mapping[Probe, tuple[Monitor, str | None]]) -> dict[Probe, Outcome]:
        """For monitors that compile, each with the canary that came with it."""
        outcomes: dict[Probe, Outcome] = {}
        findings: dict[Probe, dict[Case, Finding]] = defaultdict(dict)
        for case in self.baseline.findings:
            alive = [each for each in monitors if each not in outcomes]
            for each, finding in explore(self.call, self.baseline, case, alive, jobs=self.jobs).items():
                findings[each][case] = finding
                if finding.kind == "failed":
                    outcomes[each] = self._failure(each, case, finding)
        passed = {}
        for each in (each for each in monitors if each not in outcomes):
            troubled = [case for case in self.baseline.complete if findings[each][case].kind != "passed"]
            if troubled or not self.baseline.complete:
                outcomes[each] = self._inconclusive(
                    {case: findings[each][case] for case in troubled or findings[each]}
                )
            else:
                passed[each] = monitors[each]
        return outcomes | self._passes(passed)

    def _failure(self, own: Probe, case: Case, finding: Finding) -> Outcome:
        assert finding.report
        report, alone = finding.report, self.baseline.findings[case]
        words = signature(report.message, with_place=False)
        # The project's own spec fails there in the same words. A common message alone would be no proof.
        is_systems = bool(words and alone.kind == "cut" and alone.report) and (
            (words, report.schedules)
            == (signature(alone.report.message, with_place=False), alone.report.schedules)  # type: ignore[union-attr]
        )
        place = f"In {case.name}, schedule {report.schedules:,} of seed {self.call.bound.seed}"
        return Outcome(
            verdict="FAILS",
            owner="sut" if is_systems else "monitor",
            detail=f"{place}: {sentence(finding.why)}" + " The project fails so by itself." * is_systems,
            counterexample="\n".join(
                filter(None, [counterexample(report.trace, own), f"Then: {finding.why}"])
            ),
            failed_at=report.schedules,
        )

    def _inconclusive(self, findings: Mapping[Case, Finding]) -> Outcome:
        if not findings:
            return Outcome(
                verdict="INCONCLUSIVE", detail="Nothing ran: the project has no test case. Add one."
            )
        case, finding = min(findings.items(), key=lambda item: item[1].kind != "cut")
        if finding.kind != "cut" or finding.report is None:
            return Outcome(verdict="INCONCLUSIVE", detail=f"In {case.name}: {sentence(finding.why)}")
        return Outcome(
            verdict="INCONCLUSIVE",
            owner="sut",
            detail=f"The project fails by itself in {case.name}, at schedule {finding.report.schedules:,}, which "
            f"proves nothing about this monitor. {sentence(finding.why)}",
            counterexample=f"{counterexample(finding.report.trace, None)}\nThen: {finding.why}",
            failed_at=finding.report.schedules,
        )

    def _canaries(self, own: Probe, monitor: Monitor, given: str | None) -> tuple[dict[Probe, str], str]:
        derived = [(canary.what, canary.code) for canary in monitor.canaries()]
        found, note = {}, ""
        for number, (what, code) in enumerate([*derived, *([(_GIVEN, given)] if given else [])]):
            try:
                found[probe(Monitor(code), f"{own.prefix[:-1]}c{number}x_")] = what
            except Rejected as error:
                note = f" Its own canary was left out: {error}."
        return found, note

    def _passes(self, passed: Mapping[Probe, tuple[Monitor, str | None]]) -> dict[Probe, Outcome]:
        canaries = {own: self._canaries(own, *given) for own, given in passed.items()}
        labels = {each: what for found, _ in canaries.values() for each, what in found.items()}
        broken = compile_all(self.call, list(labels))
        silent, doubts = [each for each in labels if each not in broken], dict[Probe, str]()
        for case in self.baseline.complete:
            for each, finding in explore(
                self.call, self.baseline, case, silent, jobs=self.jobs, traces=False
            ).items():
                message = finding.report.message if finding.report else ""
                is_meant = TRIPPED in message or (
                    labels[each] == _GIVEN and message.startswith("Assertion Failed")
                )
                if finding.kind == "failed" and (
                    is_meant or (labels[each] == _GIVEN and "liveness" in message)
                ):
                    silent.remove(each)
                elif finding.kind != "passed":
                    doubts[each] = finding.why
        outcomes = {}
        for own, (found, note) in canaries.items():
            note += "".join(
                f" Its own canary does not compile: {broken[c]}"
                for c in found
                if c in broken and found[c] == _GIVEN
            )
            doubts |= {each: broken[each] for each in found if each in broken and found[each] != _GIVEN}
            quiet = {
                each: what
                for each, what in found.items()
                if each in silent or (each in doubts and each in broken)
            }
            usable = sum(each not in broken or each in quiet for each in found)
            outcomes[own] = self._pass(passed[own][0], usable, quiet, doubts, note)
        return outcomes

    def _pass(
        self,
        monitor: Monitor,
        canaries: int,
        quiet: Mapping[Probe, str],
        doubts: Mapping[Probe, str],
        note: str,
    ) -> Outcome:
        bound, complete = self.call.bound, [case.name for case in self.baseline.complete]
        left_out = [case.name for case in self.baseline.findings if case.name not in complete]
        explored = Explored(
            schedules=bound.schedules,
            max_steps=bound.max_steps,
            seed=bound.seed,
            tests=tuple(complete),
            left_out=tuple(left_out),
        )
        scope = f"{count(bound.schedules, 'schedule')} of {some(complete)}, with seed {bound.seed}"
        if left_out:
            note += f" It says nothing about {some(left_out)}, where the project fails or reaches a limit by itself."
        facts = {"bound": explored, "canaries": canaries, "canaries_tripped": canaries - len(quiet)}
        if monitor.asserts_nothing:
            found = {"verdict": "VACUOUS", "detail": "What it asserts is true of any system."}
        elif never := [what for each, what in quiet.items() if each not in doubts]:
            missed = "never fails" if never == [_GIVEN] else "is never reached with its guards true"
            hint = " Write `if (bad) { assert false; }` as `assert !bad;`." * ("`assert false`" in never[0])
            found = {
                "verdict": "VACUOUS",
                "detail": f"{sentence(f'{some(never)} {missed} in {scope}')}{hint}{note}",
            }
        elif quiet:
            found = {
                "verdict": "INCONCLUSIVE",
                "detail": f"It passes, but a canary gave no answer: {doubts[min(quiet)]}",
            }
        elif not canaries:
            cause = "it has no assertion or hot state to make a canary of"
            found = {"verdict": "UNKNOWN-VACUITY", "detail": f"No violation in {scope}, but {cause}.{note}"}
        else:
            tripped = "Its canary trips" if canaries == 1 else f"All {canaries} canaries trip"
            found = {"verdict": "HOLDS-BOUNDED", "detail": f"No violation in {scope}. {tripped}.{note}"}
        return Outcome.model_validate(found | facts)
