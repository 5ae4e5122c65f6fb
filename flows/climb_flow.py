"""The `climb` flow."""

from contextlib import ExitStack, chdir, nullcontext
from contextvars import ContextVar
from typing import Annotated

from prefect.runtime import deployment, flow_run
from pydantic import Field
from research.flows.runtime import parameters as p
from research.flows.runtime.flow import flow
from research.flows.runtime.logs import progress_in_the_ui
from research.flows.runtime.publish import publish_run
from research.flows.runtime.watcher import Watcher, watching
from research.flows.stepping import Stepper
from research.tasks import climb as tasks

from research._util.progress import say
from research._util.text import count
from research._util.threads import concurrently
from research._util.user_objects import placing_errors
from research.climb import requests
from research.climb.opening import opened
from research.climb.result import ClimbResult
from research.climb.session import SearchSession
from research.errors import Cancelled
from research.help import HELP
from research.report import tables
from research.spec.project import Project

OPEN: ContextVar[tuple[SearchSession, ExitStack] | None] = ContextVar("open", default=None)
"""A search that a `Climber` has opened. Its closures cannot be flow parameters."""
_SHOWN_STEPS = 5
"""After this many, steps that take less than `_QUICK_S` share task runs."""
_QUICK_S = 1


def _search(session: SearchSession, watcher: Watcher) -> None:
    search = session.search
    shown, direct = (Stepper(search, session.account, as_tasks=choice) for choice in (True, False))

    def step(stepper: Stepper) -> bool:
        node, best = stepper.step(), search.state.best
        standing = f" Best: {best.id}, {best.val_score:.6g}" if best else ""
        watcher.show(search.evaluations, f"{count(search.evaluations, 'evaluation')}.{standing}")
        return node is not None

    def is_quick() -> bool:
        return (
            search.evaluations >= _SHOWN_STEPS and search.pace.attempt_s + search.pace.evaluation_s < _QUICK_S
        )

    def work(_job: int) -> None:
        try:
            while tasks.quick_steps(search, lambda: step(direct)) if is_quick() else step(shown):
                pass
        except Cancelled:
            if not search.is_closed:  # Otherwise this would hide the error of the job that closed it.
                raise
        except BaseException:
            search.close()
            raise

    watcher.expect(0, search.pace.budget.most_evaluations / 2)
    jobs = session.request.project.options.jobs
    concurrently(work, range(jobs), most=jobs, meanwhile=watcher.raise_if_cancelled)


def finish(session: SearchSession, stack: ExitStack) -> ClimbResult:
    """The pipeline: search while the budget lasts, then confirm the best."""
    search = session.search
    with stack, watching(session.killed) as watcher:
        search.pace.resume()
        session.writer.update(flow_run_id=flow_run.id)
        say(f"Climbing {session.request.problem.name}. Sandbox: {session.pinned.question.runtime.label}.")
        _search(session, watcher)
        confirmation, stepper = tasks.rank(session), Stepper(search, session.account, as_tasks=True)

        def confirm(_: object) -> None:
            while rounds := confirmation.next_rounds():
                watcher.show(search.evaluations, f"Confirming, round {rounds[0].index + 1}")
                if not confirmation.run(rounds[0], stepper.send):
                    break

        concurrently(confirm, [None], meanwhile=watcher.raise_if_cancelled)
        result, refusal = tasks.judge(session), session.refusal()
        session.store(result)
    tried = f"{count(len(search.state.nodes), 'candidate')} and {count(search.evaluations, 'evaluation')}"
    summary = f"Verdict: {result.verdict}, after {tried}."
    if result.score is not None:
        summary += f" The best scores {result.score:.6g} on fresh runs."
    publish_run(session.request.project, session.writer, summary, tables.verdicts([result]).markdown())
    session.account.refusal = refusal
    return session.account.conclude(result)


def _described(name: str) -> object:
    return Field(description=HELP[name])


@flow("climb")
def climb(
    problem: Annotated[str | None, _described("problem")] = None,
    *,
    agent: Annotated[str | None, _described("agent")] = None,
    climber: Annotated[str | None, _described("climber")] = None,
    evaluations: Annotated[int | None, _described("evaluations")] = None,
    max_time: p.MaxTime = None,
    max_usd: p.MaxUsd = None,
    learning: Annotated[bool | None, _described("learning")] = None,
    queue: p.Queue = None,
    results_dir: p.ResultsDir = None,
    sandbox: p.Sandbox = None,
    jobs: p.Jobs = None,
    seed: p.Seed = None,
    fresh: p.Fresh = False,
    model: p.Model = None,
    base_url: p.BaseUrl = None,
    api_key_env: p.ApiKeyEnv = None,
    temperature: p.Temperature = None,
) -> ClimbResult:
    """Search for a better program, and confirm the best on fresh runs."""
    settings = dict(locals())
    with progress_in_the_ui():
        if prepared := OPEN.get():
            return finish(*prepared)
        stack = ExitStack()
        # A worker starts in a temporary folder, and the user's code names its files from the project's.
        with chdir(Project.locate(queue).root) if deployment.id else nullcontext(), placing_errors():
            return finish(stack.enter_context(opened(requests.named(**settings), flow_run.id)), stack)
