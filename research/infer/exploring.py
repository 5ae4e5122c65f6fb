"""Checking many monitors for little more than the price of one.

A monitor only watches, so under one seed the system takes the same schedules whichever are wired in. Most that fail
do so at once, and a few schedules of each alone sieve them out. The rest share one exploration, and whichever fails
there is taken out and checked alone.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, Self

from research.errors import ResearchError, UsageError
from research.infer.calls import Call, Caller, Case, Group, Probe
from research.infer.checkers import Answer, Report
from research.infer.language.declarations import Program
from research.infer.language.monitors import without_prefixes
from research.text import brief, some

SIEVE_SCHEDULES = 3
_MOST_TOGETHER = 200
_AT_THE_LIMIT = re.compile(r"^Scheduling steps bound of|^\S+ detected potential liveness bug")
_PLACE = re.compile(r"^Assertion Failed: (.+?:\d+:\d+) ?")


def signature(message: str, *, with_place: bool = True) -> str:
    """A failure without the values of one run. An assertion is known by where it stands."""
    if with_place and (place := _PLACE.match(message)):
        return place[1]
    words = without_prefixes(_PLACE.sub("", message)).partition("\n")[0]
    if words.startswith("Deadlock detected"):  # How many machines wait varies with the schedule.
        return "Deadlock of " + ", ".join(sorted(set(re.findall(r"(\w+)\(", words))))
    return re.sub(r"<.*>|\d+", "#", words).strip()


def is_violation(why: str) -> bool:
    return bool(re.match(r"Assertion Failed|\S+ detected liveness bug", why))


def _names(message: str, probe: Probe) -> bool:
    place = _PLACE.match(message)
    return probe.prefix in (place[1] if place else message.partition("\n")[0])


@dataclass(frozen=True)
class Finding:
    """`failed` and `cut` have the report. `cut` is the system's own failure, which says nothing of the monitor."""

    kind: Literal["passed", "failed", "cut", "limit", "crashed"]
    report: Report | None = None
    why: str = ""

    @property
    def is_violation(self) -> bool:
        """The monitor objects, rather than breaks."""
        return is_violation(self.why)


@dataclass(frozen=True)
class Baseline:
    """What each test case does without any candidate."""

    findings: dict[Case, Finding]

    @classmethod
    def of(cls, call: Caller, program: Program, patterns: Sequence[str] = ()) -> Self:
        (compiled,) = call([Call([])])
        if compiled.trouble is not None:
            raise ResearchError(f"The project does not compile. {errors_in(compiled.trouble)}")
        tests = {test.name: test for test in program.tests}
        cases = []
        for name in compiled.tests:
            stem = name if name in tests else next((t for t in tests if name.startswith(f"{t}___")), None)
            if stem and (not patterns or any(fnmatchcase(n, p) for p in patterns for n in (name, stem))):
                cases.append(Case(tests[stem], name.removeprefix(stem)))
        if patterns and not cases:
            raise UsageError(
                f"No test case matches {some(patterns)}. The project has {some(compiled.tests, 20) or 'none'}."
            )
        return cls.over(call, cases)

    @classmethod
    def over(cls, call: Caller, cases: Sequence[Case]) -> Self:
        calls = [Call([[]], case, call.bound.schedules, traces=not call.mutation) for case in cases]
        return cls(
            {case: _alone(c, answer) for case, c, answer in zip(cases, calls, call(calls), strict=True)}
        )

    @property
    def complete(self) -> list[Case]:
        return [case for case, finding in self.findings.items() if finding.kind == "passed"]

    @property
    def signatures(self) -> set[str]:
        return {signature(f.report.message) for f in self.findings.values() if f.kind == "cut" and f.report}


def _alone(call: Call, answer: Answer) -> Finding:
    finding = _finding(call, answer, 0)
    return Finding("cut", finding.report, finding.why) if finding.kind == "failed" else finding


def _finding(call: Call, answer: Answer, number: int) -> Finding:
    report = answer.reports.get(call.tests[number])
    if report is None:
        return Finding("crashed", why=errors_in(answer.trouble or "") or "The checker ran nothing.")
    if report.status == "bug":
        if _AT_THE_LIMIT.match(report.message):
            return Finding(
                "limit", report, f"schedule {report.schedules} reached the limit on steps (--max-steps)"
            )
        return Finding("failed", report, readable(report.message))
    if report.schedules < call.schedules:
        return Finding("limit", report, f"the time ran out after {report.schedules:,} schedules (--timeout)")
    return Finding("passed", report)


def readable(message: str) -> str:
    return brief(without_prefixes(message.partition("\nfrom location")[0]).replace("project/", "", 1), 600)


def errors_in(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("Warning:")]
    return brief(without_prefixes(" ".join(lines)).replace("[project/", "["), 1500)


def compile_all(call: Caller, probes: Sequence[Probe]) -> dict[Probe, str]:
    """The errors of those that do not compile."""
    errors: dict[Probe, str] = {}
    pending = _chunks(probes, 1)
    while pending:
        groups, pending = pending, []
        for group, answer in zip(groups, call([Call([group]) for group in groups]), strict=True):
            if answer.trouble is None:
                continue
            blocks = re.split(r"\n(?=\[(?:Parser )?Error)", answer.trouble)
            own = {
                p: found
                for p in group
                if (found := [b for b in blocks if p.file in b.partition("\n")[0][:300]])
            }
            own = own or ({} if group[1:] else {group[0]: blocks})
            errors |= {probe: errors_in("\n".join(found)) for probe, found in own.items()}
            rest = [probe for probe in group if probe not in own]
            pending += _chunks(rest, 1 if own else 2)
    return errors


def _chunks(probes: Sequence[Probe], least: int) -> list[Group]:
    number = min(len(probes), max(least, -(-len(probes) // _MOST_TOGETHER)))
    return [probes[start::number] for start in range(number)]


def explore(
    call: Caller,
    baseline: Baseline,
    case: Case,
    probes: Sequence[Probe],
    *,
    jobs: int = 1,
    traces: bool = True,
) -> dict[Probe, Finding]:
    """What each monitor would show if it were checked alone in this test case."""
    own = baseline.findings[case]
    if own.report is None:
        return dict.fromkeys(probes, own)
    depth, known = max(1, own.report.schedules), baseline.signatures
    found: dict[Probe, Finding] = {}
    sieve = min(depth, SIEVE_SCHEDULES)
    pending = [Call([[probe] for probe in chunk], case, sieve, traces) for chunk in _chunks(probes, 1)]
    survivors: list[Probe] = []

    def together(group: Group) -> Call:
        return Call([group], case, depth, traces and not group[1:])

    while pending:
        calls, pending = pending, []
        for asked, answer in zip(calls, call(calls), strict=True):
            lost: list[Probe] = []
            for number, group in enumerate(asked.groups):
                finding = _finding(asked, answer, number)
                message = finding.report.message if finding.report else ""
                named = [probe for probe in group if _names(message, probe)]
                if finding.kind == "failed" and not named and signature(message) in known:
                    found |= dict.fromkeys(group, Finding("cut", finding.report, finding.why))
                elif finding.kind == "passed" and asked.schedules < depth:
                    survivors += group
                elif finding.kind == "passed":
                    found |= dict.fromkeys(group, finding if own.kind == "passed" else own)
                elif finding.kind == "crashed" and asked.groups[1:]:
                    lost += group
                elif not group[1:] or (finding.kind == own.kind == "limit" and message):
                    found |= dict.fromkeys(group, finding)
                else:
                    rest = [probe for probe in group if probe not in named[:1]]
                    pending += map(together, [named[:1], rest] if named else _chunks(group, 2))
            pending += [Call([[probe] for probe in half], case, sieve, traces) for half in _chunks(lost, 2)]
        pending += map(together, _chunks(survivors, jobs))
        survivors = []
    return found
