"""The model checkers, behind one small interface. Their methods run in the executor, on an open sandbox."""

import hashlib
import re
import shutil
import sysconfig
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias

from research import limits
from research._util.base_model import Frozen
from research.errors import ResearchError, UsageError
from research.sandbox.contract import Outcome

PROJECT = "research.pproj"
Execute: TypeAlias = Callable[..., Outcome]
"""A function that runs its arguments as a command."""


class Bound(Frozen):
    schedules: int
    max_steps: int
    seed: int
    seconds: float
    """The time limit for one test case."""

    @property
    def whole_seconds(self) -> int:
        return max(1, round(self.seconds))


class CheckerReport(Frozen):
    """The checker's report on one test case. `ok` means that it found nothing in the schedules that it got to."""

    status: Literal["ok", "bug"]
    schedules: int
    message: str = ""
    trace_file: str | None = None


Reports: TypeAlias = tuple[dict[str, CheckerReport], str]


def text_of(outcome: Outcome) -> str:
    return (outcome.stdout + b"\n" + outcome.stderr).decode(errors="replace").replace("\r\n", "\n")


class Checker(ABC):
    name: ClassVar[str]
    memory: ClassVar[int | None] = None
    """The checker's memory limit, where that is less than a sandbox's usual share of the machine."""

    @abstractmethod
    def install(self) -> tuple[dict[str, Path], str | None]:
        """Return the mounts that the checker needs, and its version unless the sandbox brings it. Runs on the host."""

    @abstractmethod
    def compile(self, execute: Execute) -> tuple[list[str], str | None]:
        """Return the test cases, or else the compiler's errors."""

    @abstractmethod
    def check(self, execute: Execute, tests: Sequence[str], bound: Bound, out: str) -> Reports:
        """Return a report for each test case that the checker mentions, and its output. It writes to `out`."""


class Snappea(Checker):
    name = "snappea"
    memory = 2 * limits.GIB  # P's tutorials take under 10 MB.
    _PROGRAM = "/opt/checker/snappea"
    # snappea indents each line of a message, so none can pass for a result.
    _RESULT = re.compile(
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
        return (outcome.stdout.decode().split(), None) if outcome.ok else ([], text_of(outcome))

    def check(self, execute: Execute, tests: Sequence[str], bound: Bound, out: str) -> Reports:
        # Only with one worker does a seed fix the schedules.
        search = ("-n", bound.schedules, "--seed", bound.seed, "-j", 1, "-o", out)
        stops = ("--time", bound.whole_seconds, "--max-steps", bound.max_steps, "--fail-on-max-steps")
        text = text_of(execute(self._PROGRAM, "check", PROJECT, *tests, *search, *stops))
        reports = {}
        for status, test, schedules, message in self._RESULT.findall(text):
            lines = message.split("\n")[1:-1]  # The last says how to replay it.
            reports[test] = CheckerReport(
                status="ok" if status == "ok" else "bug",
                schedules=int(schedules.replace(",", "")),
                message="\n".join(line.strip() for line in lines),
                trace_file=None if status == "ok" else f"{out}/{test}/bug.txt",
            )
        return reports, text


class OfficialP(Checker):
    """The official checker, which must be on the sandbox's PATH and compile without a network.

    This class is written from the checker's source, and has never run against it.
    """

    name = "p"

    def install(self) -> tuple[dict[str, Path], None]:
        return {}, None

    def _build(self, execute: Execute) -> str | None:
        outcome = execute("p", "compile", "--pproj", PROJECT)
        return None if outcome.ok and "Compilation succeeded." in text_of(outcome) else text_of(outcome)

    def compile(self, execute: Execute) -> tuple[list[str], str | None]:
        if errors := self._build(execute):
            return [], errors
        text = text_of(execute("p", "check", "--list-tests"))
        _, heading, listed = text.partition(".. List of test cases")
        return (re.findall(r"(?m)^\w+$", listed), None) if heading else ([], text)

    def check(self, execute: Execute, tests: Sequence[str], bound: Bound, out: str) -> Reports:
        if errors := self._build(execute):
            return {}, errors
        # `-t` must come first: after `-s 1`, it would lift the limit on schedules.
        stops = ("-t", bound.whole_seconds, "--max-steps", bound.max_steps, "--fail-on-maxsteps")
        search = ("-s", bound.schedules, "--seed", bound.seed, "-o", out)
        reports, text = {}, ""
        for test in tests:
            text = text_of(execute("p", "check", "-tc", test, *stops, *search))
            # It runs every test case that starts with the name, and exits with 0 if there is none.
            own = text.partition(f"\n.. Test case :: {test}\n")[2].partition("\n.. Test case :: ")[0]
            if report := self._report(execute, own):
                reports[test] = report
        return reports, text

    def _report(self, execute: Execute, text: str) -> CheckerReport | None:
        bugs = re.search(r"(?m)^\.{5} Found (\d+) bugs?\.$", text)
        explored = re.search(r"(?m)^\.{5} Explored (\d+) schedules?$", text)
        if not bugs or not explored or "... Checker failed" in text:
            return None
        if not int(bugs[1]):
            return CheckerReport(status="ok", schedules=int(explored[1]))
        trace = re.search(r"(?m)^\.{5} Writing (.+_\d+_\d+\.txt)$", text)
        log = text_of(execute("tail", "-c", limits.MIB, trace[1])) if trace else ""
        if not trace or not (message := log.partition("\n<ErrorLog> ")[2].partition("\n<StrategyLog>")[0]):
            return None
        return CheckerReport(
            status="bug", schedules=int(explored[1]), message=message.strip(), trace_file=trace[1]
        )


def named(name: str) -> Checker:
    known = {kind.name: kind for kind in (Snappea, OfficialP)}
    if name.lower() not in known:
        raise UsageError(f"There is no checker {name!r}. Choose {' or '.join(known)}.")
    return known[name.lower()]()
