"""What one sandbox run does for an inference. It may call the checker many times."""

from contextlib import closing

from research._util.base_model import Frozen
from research.execution.procedures import Done, RunContext
from research.infer import checkers
from research.infer import exploration as exploration_module
from research.infer.checkers import Bound
from research.infer.findings import ExplorationResult, errors_in
from research.infer.probes import Case, Probe
from research.infer.session import TROUBLE, CheckerSession
from research.sandbox.contract import Outcome


class CheckerJob(Frozen):
    """Without cases, the monitors are only compiled. Without monitors either, the project is."""

    bound: Bound
    probes: tuple[Probe, ...] = ()
    cases: tuple[Case, ...] = ()
    """In turn. A monitor that fails in one is left out of the next."""
    system: dict[str, ExplorationResult] = {}
    """What each case does without monitors, where that is known."""
    steps: bool = False
    most_fail: bool = False
    """As is usual for new candidates, and for canaries."""
    mutation: dict[str, str] = {}
    """Files that take the place of the project's."""


class CheckerAnswer(Frozen):
    tests: tuple[str, ...] = ()
    project_error: str | None = None
    errors: dict[str, str] = {}
    """The compiler's, by a monitor's prefix."""
    system: dict[str, ExplorationResult] = {}
    findings: dict[str, ExplorationResult] = {}
    """By a monitor's prefix, from the last case that it was in."""


def carry_out(run: RunContext) -> Done:
    """The procedure. Whatever the checker does is an answer, and no failure of the run."""
    job = CheckerJob.model_validate(run.spec.arguments)
    with closing(CheckerSession(run, checkers.named(run.spec.scenario.id), job.bound)) as session:
        answer = _explored(session, job) if job.cases else _compiled(session, job)
    spent = Outcome(exit_code=0, wall_s=session.wall_s, cpu_s=session.cpu_s)
    return Done(spent, notes=answer.model_dump(mode="json"))


def _compiled(session: CheckerSession, job: CheckerJob) -> CheckerAnswer:
    if job.probes:
        errors = exploration_module.compile_errors(session, job.probes)
        return CheckerAnswer(errors={probe.prefix: error for probe, error in errors.items()})
    tests, output = session.compile([])
    if output is None or output.startswith(TROUBLE):
        return CheckerAnswer(tests=tuple(tests), project_error=output)
    return CheckerAnswer(project_error=f"The project does not compile. {errors_in(output)}")


def _explored(session: CheckerSession, job: CheckerJob) -> CheckerAnswer:
    system, found = dict(job.system), dict[Probe, ExplorationResult]()
    for case in job.cases:
        if case.name not in system:
            system[case.name] = exploration_module.without_monitors(session, case, steps=job.steps)
        left = [probe for probe in job.probes if probe not in found or found[probe].kind != "failed"]
        exploration = exploration_module.Exploration(session, case, system[case.name], steps=job.steps)
        found |= exploration.findings(left, most_fail=job.most_fail)
    return CheckerAnswer(system=system, findings={probe.prefix: finding for probe, finding in found.items()})
