"""The model checkers, behind one small interface. Their methods run in the warden, on an open sandbox."""

import hashlib
import re
import shutil
import sysconfig
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias

from research.errors import ResearchError, UsageError
from research.frozen import Frozen
from research.runs.procedures import Done, Run, run_in
from research.sandbox.contract import Outcome

PROJECT = "research.pproj"
_TRACE_BYTES = 60_000
Execute: TypeAlias = Callable[..., Outcome]


class Bound(Frozen):
    schedules: int
    max_steps: int
    seed: int
    seconds: float
    """For one test case."""


class Report(Frozen):
    """Of one test case. `ok` means that it found nothing, in however many schedules it got to."""

    status: Literal["ok", "bug"]
    schedules: int
    message: str = ""
    trace: str = ""


def _text(outcome: Outcome) -> str:
    return (outcome.stdout + b"\n" + outcome.stderr).decode(errors="replace").replace("\r\n", "\n")


class Checker(ABC):
    name: ClassVar[str]

    @abstractmethod
    def install(self) -> tuple[dict[str, Path], str]:
        """On the host: the mounts that it needs, and what identifies its version."""

    @abstractmethod
    def compile(self, execute: Execute) -> tuple[list[str], str | None]:
        """The test cases, or else the compiler's errors."""

    @abstractmethod
    def check(self, execute: Execute, tests: Sequence[str], bound: Bound) -> tuple[dict[str, Report], str]:
        """A test case that it says nothing about has no report. The text is its output."""

    @abstractmethod
    def trace(self, test: str) -> str:
        """The file that holds the schedule of a test case's bug."""


class Snappea(Checker):
    name = "snappea"
    _PROGRAM = "/opt/checker/snappea"
    _LINE = re.compile(
        r"(?m)^(ok|FAIL) +(\w+) \((?:bug found after )?([\d,]+) schedules?[^\n]*((?:\n {6}[^\n]*)*)"
    )

    def install(self) -> tuple[dict[str, Path], str]:
        found = shutil.which(self.name, path=sysconfig.get_path("scripts")) or shutil.which(self.name)
        if found is None:
            raise ResearchError('snappea is not installed. In a clone, run: pip install ".[pysnappea]"')
        program = Path(found).resolve()
        return {self._PROGRAM: program}, hashlib.sha256(program.read_bytes()).hexdigest()

    def compile(self, execute: Execute) -> tuple[list[str], str | None]:
        outcome = execute(self._PROGRAM, "tests", PROJECT)
        return (outcome.stdout.decode().split(), None) if outcome.ok else ([], _text(outcome))

    def check(self, execute: Execute, tests: Sequence[str], bound: Bound) -> tuple[dict[str, Report], str]:
        flags = (
            "-n",
            bound.schedules,
            "--seed",
            bound.seed,
            "--max-steps",
            bound.max_steps,
            "-j",
            1,
            "-o",
            "out",
        )
        limits = ("--time", max(1, round(bound.seconds)), "--fail-on-max-steps")
        text = _text(execute(self._PROGRAM, "check", PROJECT, *tests, *flags, *limits))
        reports = {}
        for status, test, schedules, message in self._LINE.findall(text):
            lines = [line.strip() for line in message.split("\n")[1:-1]]  # The last says how to replay it.
            found = int(schedules.replace(",", ""))
            reports[test] = Report(
                status="ok" if status == "ok" else "bug", schedules=found, message="\n".join(lines)
            )
        return reports, text

    def trace(self, test: str) -> str:
        return f"out/{test}/bug.txt"


class OfficialP(Checker):
    """Written from its source, and never run. It must be on the sandbox's PATH, and compile without a network."""

    name = "p"

    def install(self) -> tuple[dict[str, Path], str]:
        return {}, "the sandbox's own"

    def compile(self, execute: Execute) -> tuple[list[str], str | None]:
        outcome = execute("p", "compile", "--pproj", PROJECT)
        if not outcome.ok or "Compilation succeeded." not in _text(outcome):
            return [], _text(outcome)
        return re.findall(r"(?m)^[ \t]*(\w+)[ \t]*$", _text(execute("p", "check", "--list-tests"))), None

    def check(self, execute: Execute, tests: Sequence[str], bound: Bound) -> tuple[dict[str, Report], str]:
        _, text = self.compile(execute)
        reports = {}
        flags = (
            "-s",
            bound.schedules,
            "--seed",
            bound.seed,
            "--max-steps",
            bound.max_steps,
            "--fail-on-maxsteps",
        )
        for test in tests if text is None else ():
            text = _text(
                execute(
                    "p", "check", "-tc", test, *flags, "-t", max(1, round(bound.seconds)), "-o", f"out/{test}"
                )
            )
            # It exits with 0 when no test case matches, and runs every one that starts with the name.
            bugs, explored = (
                re.findall(r"Found (\d+) bug", text),
                re.findall(r"Explored (\d+) schedule", text),
            )
            if len(bugs) == len(explored) == 1:
                log = _text(execute("tail", "-c", _TRACE_BYTES, self.trace(test))) if int(bugs[0]) else ""
                message = log.rpartition("<ErrorLog>")[2].partition("\n<")[0].strip()
                reports[test] = Report(
                    status="bug" if log else "ok", schedules=int(explored[0]), message=message
                )
        return reports, text or ""

    def trace(self, test: str) -> str:
        return f"out/{test}/BugFinding/Research_0_0.txt"


def named(name: str) -> Checker:
    known = {kind.name: kind for kind in (Snappea, OfficialP)}
    if name.lower() not in known:
        raise UsageError(f"There is no checker {name!r}. Choose {' or '.join(known)}.")
    return known[name.lower()]()


class Answer(Frozen):
    tests: tuple[str, ...] = ()
    reports: dict[str, Report] = {}
    trouble: str | None = None
    """The compiler's errors, or why a report is missing."""


class _Stopped(Exception):
    """The sandbox stopped a command, and can run no other."""


def ask(run: Run) -> Done:
    """The procedure: compile or, given test cases, check them."""
    given, outcomes = run.spec.arguments, []
    checker = named(given["checker"])
    with run.open() as sandbox:

        def execute(*words: object) -> Outcome:
            outcomes.append(run_in(sandbox, list(map(str, words)), run.spec.scenario.timeout, run.env))
            if outcomes[-1].exceeded or (outcomes[-1].exit_code or 0) > 125:
                raise _Stopped
            return outcomes[-1]

        try:
            answer = _answer(checker, execute, given["tests"], Bound(**given["bound"]), given["traces"])
        except _Stopped:
            return Done(outcomes[-1])
    # To find a bug is no failure of the run.
    return Done(outcomes[0].model_copy(update={"exit_code": 0}), notes=answer.model_dump())


def _answer(checker: Checker, execute: Execute, tests: Sequence[str], bound: Bound, traces: bool) -> Answer:
    if not tests:
        listed, errors = checker.compile(execute)
        return Answer(tests=tuple(listed), trouble=errors and errors[-200_000:])
    reports, text = checker.check(execute, tests, bound)
    files = {
        checker.trace(test): test for test, report in reports.items() if traces and report.status == "bug"
    }
    if files:
        tails = execute("tail", "-v", "-c", min(_TRACE_BYTES, 6_000_000 // len(files)), *files).stdout
        parts = re.split(r"(?m)^==> (\S+) <==$", tails.decode(errors="replace"))
        for name, trace in zip(parts[1::2], parts[2::2], strict=True):
            if name in files:
                reports[files[name]] = reports[files[name]].model_copy(update={"trace": trace})
    return Answer(reports=reports, trouble=None if reports.keys() >= set(tests) else text[-2000:])
