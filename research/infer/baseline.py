"""The baseline of an inference, which is what each test case does without any candidate."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TypeAlias

from research._util.text import some
from research.errors import ResearchError, UsageError
from research.execution import caches
from research.infer.client import UNPAID, CheckerClient
from research.infer.findings import ExplorationResult
from research.infer.language.declarations import PProgram
from research.infer.probes import Case
from research.infer.procedure import CheckerRequest

Baseline: TypeAlias = dict[Case, ExplorationResult]


def of(client: CheckerClient, patterns: Sequence[str]) -> Baseline:
    """Explore the chosen test cases. A project that does not compile is an error, and no candidate's fault."""
    # Only the compiler knows the cases of a test with parameters. The others can start beside it.
    plain = [
        Case(test, "") for test in client.sources.program.tests if test.before == "test" and not patterns
    ]
    compiled, *_ = client.ask(
        [CheckerRequest(bound=client.bound), *(_alone(client, case) for case in plain[: client.at_once - 1])]
    )
    if compiled is None:
        return {Case(test, ""): UNPAID for test in client.sources.program.tests}
    if compiled.project_error is not None:
        caches.finish(client.series)  # Or the error would outlive its cause, such as a missing checker.
        raise ResearchError(compiled.project_error)
    cases = _chosen(_cases(client.sources.program, compiled.tests), patterns)
    answers = client.ask([_alone(client, case) for case in cases])
    return {case: a.system[case.name] if a else UNPAID for case, a in zip(cases, answers, strict=True)}


def _alone(client: CheckerClient, case: Case) -> CheckerRequest:
    return CheckerRequest(bound=client.bound, cases=(case,), steps=True)


def complete(baseline: Baseline) -> Baseline:
    """Return the test cases that the project finishes by itself."""
    return {case: finding for case, finding in baseline.items() if finding.kind == "passed"}


def _cases(program: PProgram, names: Sequence[str]) -> list[Case]:
    tests = {test.name: test for test in program.tests}
    stems = {name: name if name in tests else name.partition("___")[0] for name in names}
    return [Case(tests[stem], name.removeprefix(stem)) for name, stem in stems.items() if stem in tests]


def _chosen(cases: list[Case], patterns: Sequence[str]) -> list[Case]:
    def matches(case: Case, pattern: str) -> bool:
        return fnmatchcase(case.name, pattern) or fnmatchcase(case.test.name, pattern)

    if unmatched := [p for p in patterns if not any(matches(case, p) for case in cases)]:
        names = some((case.name for case in cases), 20)
        raise UsageError(f"No test case matches {some(unmatched)}. The project has {names or 'none'}.")
    return [case for case in cases if not patterns or any(matches(case, p) for p in patterns)]
