"""The procedure of one sandbox run of an inference, which may call the checker many times."""

from contextlib import closing

from research._util.base_model import Frozen
from research.execution.procedures import Done, RunContext
from research.infer import checkers
from research.infer.checkers import Bound
from research.infer.exploration import Exploration, compile_errors, without_monitors
from research.infer.findings import ExplorationResult, errors_in
from research.infer.probes import Case, Probe
from research.infer.session import CheckerSession, CheckerStopped
from research.sandbox.contract import Outcome


class CheckerRequest(Frozen):
    """The work for one run. Without cases, the monitors are only compiled. Without monitors either, the project is."""

    bound: Bound
    probes: tuple[Probe, ...] = ()
    cases: tuple[Case, ...] = ()
    """The test cases, which are checked in turn. A monitor that fails in one is left out of the next."""
    system: dict[str, ExplorationResult] = {}
    """The result of each case without monitors, where that is known."""
    steps: bool = False
    most_fail: bool = False
    """True if most of the monitors are expected to fail, as is usual for new candidates and for canaries."""
    mutation: dict[str, str] = {}
    """The files that replace the project's own."""


class CheckerAnswer(Frozen):
    tests: tuple[str, ...] = ()
    project_error: str | None = None
    errors: dict[str, str] = {}
    """The compiler's errors, by a monitor's prefix."""
    system: dict[str, ExplorationResult] = {}
    findings: dict[str, ExplorationResult] = {}
    """Each monitor's result in the last case that it was in, by its prefix."""


def answer_request(run: RunContext) -> Done:
    """Answer the run's request. Whatever the checker does is an answer, and no failure of the run."""
    request = CheckerRequest.model_validate(run.spec.arguments)
    with closing(CheckerSession(run, checkers.named(run.spec.scenario.id), request.bound)) as session:
        answer = _explored(session, request) if request.cases else _compiled(session, request)
    spent = Outcome(exit_code=0, wall_s=session.wall_s, cpu_s=session.cpu_s)
    return Done(spent, notes=answer.model_dump(mode="json"))


def _compiled(session: CheckerSession, request: CheckerRequest) -> CheckerAnswer:
    if request.probes:
        errors = compile_errors(session, request.probes)
        return CheckerAnswer(errors={probe.prefix: error for probe, error in errors.items()})
    try:
        tests, output = session.compile([])
    except CheckerStopped as stop:
        return CheckerAnswer(project_error=str(stop))
    if output is None:
        return CheckerAnswer(tests=tuple(tests))
    return CheckerAnswer(project_error=f"The project does not compile. {errors_in(output)}")


def _explored(session: CheckerSession, request: CheckerRequest) -> CheckerAnswer:
    system, found = dict(request.system), dict[Probe, ExplorationResult]()
    for case in request.cases:
        if case.name not in system:
            system[case.name] = without_monitors(session, case, steps=request.steps)
        left = [probe for probe in request.probes if probe not in found or found[probe].kind != "failed"]
        exploration = Exploration(session, case, system[case.name], steps=request.steps)
        found |= exploration.findings(left, most_fail=request.most_fail)
    return CheckerAnswer(system=system, findings={probe.prefix: finding for probe, finding in found.items()})
