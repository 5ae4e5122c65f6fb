"""What one sandbox run does for an inference. It may call the checker many times."""

from contextlib import closing

from research.frozen import Frozen
from research.infer import checkers, exploring
from research.infer.checkers import Bound
from research.infer.findings import Finding, errors_in
from research.infer.session import TROUBLE, Session
from research.infer.wiring import Case, Probe
from research.runs.procedures import Done, Run
from research.sandbox.contract import Outcome


class Job(Frozen):
    """Without cases, the monitors are only compiled. Without monitors either, the project is."""

    bound: Bound
    probes: tuple[Probe, ...] = ()
    cases: tuple[Case, ...] = ()
    """In turn. A monitor that fails in one is left out of the next."""
    system: dict[str, Finding] = {}
    """What each case does without monitors, where that is known."""
    steps: bool = False
    most_fail: bool = False
    """As is usual for new candidates, and for canaries."""
    mutation: dict[str, str] = {}
    """Files that take the place of the project's."""


class Answer(Frozen):
    tests: tuple[str, ...] = ()
    project_error: str | None = None
    errors: dict[str, str] = {}
    """The compiler's, by a monitor's prefix."""
    system: dict[str, Finding] = {}
    findings: dict[str, Finding] = {}
    """By a monitor's prefix, from the last case that it was in."""


def carry_out(run: Run) -> Done:
    """The procedure. Whatever the checker does is an answer, and no failure of the run."""
    job = Job.model_validate(run.spec.arguments)
    with closing(Session(run, checkers.named(run.spec.scenario.id), job.bound)) as session:
        answer = _explored(session, job) if job.cases else _compiled(session, job)
    spent = Outcome(exit_code=0, wall_s=session.wall_s, cpu_s=session.cpu_s)
    return Done(spent, notes=answer.model_dump(mode="json"))


def _compiled(session: Session, job: Job) -> Answer:
    if job.probes:
        errors = exploring.compile_errors(session, job.probes)
        return Answer(errors={probe.prefix: error for probe, error in errors.items()})
    tests, output = session.compile([])
    if output is None or output.startswith(TROUBLE):
        return Answer(tests=tuple(tests), project_error=output)
    return Answer(project_error=f"The project does not compile. {errors_in(output)}")


def _explored(session: Session, job: Job) -> Answer:
    system, found = dict(job.system), dict[Probe, Finding]()
    for case in job.cases:
        if case.name not in system:
            system[case.name] = exploring.without_monitors(session, case, steps=job.steps)
        left = [probe for probe in job.probes if probe not in found or found[probe].kind != "failed"]
        exploration = exploring.Exploration(session, case, system[case.name], steps=job.steps)
        found |= exploration.findings(left, most_fail=job.most_fail)
    return Answer(system=system, findings={probe.prefix: finding for probe, finding in found.items()})
