"""A session with the checker in a sandbox, which takes one command after another. It runs in the executor."""

import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from research._util.text import brief
from research.execution.procedures import RunContext, run_in
from research.infer.checkers import PROJECT, Bound, Checker, CheckerReport
from research.infer.findings import ExplorationResult, errors_in, steps_in
from research.infer.probes import WIRING, Case, Group, project_file
from research.sandbox.contract import Outcome, Sandbox

_TRACE_BYTES = 200_000
_ALL_TRACES_BYTES = 7_000_000
_ARGUMENT_CHARS = 20_000


class CheckerStopped(Exception):
    """A command was killed, and its sandbox may run no other."""


def _why_stopped(outcome: Outcome) -> str:
    said = brief(outcome.stderr[-1000:].decode(errors="replace"), 300)
    if outcome.exceeded:
        return f"The checker passed its limit on {outcome.exceeded}."
    if outcome.exit_code in (126, 127):
        return f"The checker cannot start in the sandbox: {said}. Name an --image that can run it."
    return f"The checker crashed, with exit code {outcome.exit_code}: {said}"


class CheckerSession:
    def __init__(self, run: RunContext, checker: Checker, bound: Bound) -> None:
        self.bound = bound
        self.cpu_s = self.wall_s = 0.0
        self._run, self._checker = run, checker
        self._stack = ExitStack()
        self._sandbox: Sandbox | None = None
        self._first: tuple[str, ...] = ()

    def close(self) -> None:
        """Close the sandbox. The next command opens a new one."""
        self._sandbox = None
        self._stack.close()

    def _execute(self, *words: object) -> Outcome:
        self._sandbox = self._sandbox or self._stack.enter_context(self._run.open())
        command, self._first = [*self._first, *map(str, words)], ()
        outcome = run_in(self._sandbox, command, self._run.spec.scenario.timeout, self._run.env)
        self.cpu_s += outcome.cpu_s or 0
        self.wall_s += outcome.wall_s
        if outcome.exceeded or (outcome.exit_code or 0) > 125:
            self.close()
            raise CheckerStopped(_why_stopped(outcome))
        return outcome

    def _prepare(self, probes: Group, wiring: str) -> None:
        """Make the next command write the project file and the test cases first, which saves a command."""
        pieces = [wiring[at : at + _ARGUMENT_CHARS] for at in range(0, len(wiring), _ARGUMENT_CHARS)]
        arguments = "".join(f"${{{number}}}" for number in range(2, len(pieces) + 2))
        script = f'printf %s "$1" >{PROJECT} && printf %s "{arguments}" >{WIRING} && shift {len(pieces) + 1} && "$@"'
        self._first = ("sh", "-c", script, "sh", project_file(probes), *pieces)

    def compile(self, probes: Group) -> tuple[list[str], str | None]:
        """Return the project's test cases, or else the errors in it and in these monitors. Raises `CheckerStopped`."""
        self._prepare(probes, "")
        return self._checker.compile(self._execute)

    def check(
        self, case: Case, groups: Sequence[Group], schedules: int, *, steps: bool
    ) -> list[ExplorationResult]:
        """Make one exploration for each group. With `steps`, a failure says how it came about."""
        tests, wiring = case.copies(groups)
        bound = self.bound.model_copy(update={"schedules": schedules})
        try:
            self._prepare([probe for group in groups for probe in group], wiring)
            # A monitor can print into its trace, but cannot guess this name to pass for another's.
            reports, output = self._checker.check(self._execute, tests, bound, f"out-{secrets.token_hex(8)}")
            traces = self._traces(reports) if steps else {}
        except CheckerStopped as stop:
            return [ExplorationResult(kind="crashed", why=str(stop))] * len(groups)
        why = errors_in(output[-2000:]) or "The checker ran nothing."
        found = dict.fromkeys(tests, ExplorationResult(kind="crashed", why=why))
        for test, group in zip(tests, groups, strict=True):
            shown = steps_in(traces[test], group[0] if group else None) if test in traces else ""
            if test in reports:
                found[test] = ExplorationResult.of(reports[test], schedules, shown)
        return list(found.values())

    def _traces(self, reports: Mapping[str, CheckerReport]) -> dict[str, str]:
        tests = {report.trace_file: test for test, report in reports.items() if report.trace_file}
        if not tests:
            return {}
        size = min(_TRACE_BYTES, _ALL_TRACES_BYTES // len(tests))
        tails = self._execute("tail", "-v", "-c", size, *tests).stdout.decode(errors="replace")
        parts = re.split(f"==> ({'|'.join(map(re.escape, tests))}) <==", tails)
        return {tests[file]: trace for file, trace in zip(parts[1::2], parts[2::2], strict=True)}
