"""The `climb` flow."""

import time
from collections.abc import Callable
from contextlib import ExitStack, chdir, nullcontext
from functools import partial
from typing import Any

from prefect import Task
from prefect.runtime import deployment
from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.tasks import climb as tasks

from research._util.progress import say
from research._util.text import count
from research._util.threads import concurrently
from research._util.user_objects import placing_errors
from research.climb import requests
from research.climb.journal import MEASURE, Action, Node
from research.climb.opening import opened
from research.climb.options import ClimbOptions
from research.climb.result import ClimbResult
from research.climb.search import Search
from research.climb.session import Request, SearchSession
from research.errors import Cancelled, OverBudget
from research.report import tables

_SHOWN_STEPS = 5
"""After this many steps, those that take less than `_QUICK_S` are no task runs. Four would cost more than the step."""
_QUICK_S = 1


def open_search(study: Study, request: Request, stack: ExitStack) -> SearchSession:
    """Open the search, or continue it. Closing `stack` ends its record."""
    session = stack.enter_context(opened(request, study.account, study.recording))
    study.dispatcher.serve(session.search.series, [session.pinned.question.runtime.backend])
    return session


def step(study: Study, search: Search, action: Action | None = None, *, as_tasks: bool) -> Node | None:
    """Carry out this action, or else the next. There is no node once the search is out of budget or ideas."""

    def call(task: Task[..., Any]) -> Callable[..., Any]:
        return task if as_tasks else task.fn

    send = partial(study.dispatcher.run_one, as_task=as_tasks)
    if (action := search.claim(action)) is None:
        return None
    try:
        if action.operator == MEASURE:
            node = search.state.node(action.target_id or "")
        else:
            node, rows = call(tasks.propose)(search, action, send)
            call(tasks.static_gate)(search, node, rows)
        if node.status in ("pending", "ok"):
            slot, began = search.slot(), time.monotonic()
            call(tasks.aggregate)(search, node, slot, search.run(node, slot, send), began)
    except OverBudget as error:
        search.refusal = error
        return None
    finally:
        search.release(action)
    return node


def _search(study: Study, search: Search) -> None:
    def take_step() -> Node | None:
        pace = search.pace
        is_quick = search.evaluations >= _SHOWN_STEPS and pace.attempt_s + pace.evaluation_s < _QUICK_S
        node, best = step(study, search, as_tasks=not is_quick), search.state.best
        standing = f" Best: {best.id}, {best.val_score:.6g}" if best else ""
        study.watcher.show(search.evaluations, f"{count(search.evaluations, 'evaluation')}.{standing}")
        return node

    def work(_job: int) -> None:
        try:
            while take_step():
                pass
        except Cancelled:
            if not search.is_closed:  # Otherwise this would hide the error of the job that closed it.
                raise
        except BaseException:
            search.close()
            raise

    study.watcher.expect(0, search.pace.budget.most_evaluations / 2)
    jobs = study.project.options.jobs
    concurrently(work, range(jobs), most=jobs, meanwhile=study.watcher.raise_if_cancelled)


def finish(study: Study, session: SearchSession, record: ExitStack) -> ClimbResult:
    """Search while the budget lasts, then confirm the best."""
    search = session.search
    with record:
        search.pace.resume()
        say(f"Climbing {session.request.problem.name}. Sandbox: {session.pinned.question.runtime.label}.")
        _search(study, search)
        confirmation = tasks.rank(session)

        def confirm(_: object) -> None:
            while rounds := confirmation.next_rounds():
                study.watcher.show(search.evaluations, f"Confirming, round {rounds[0].index + 1}")
                if not confirmation.run(rounds[0], partial(study.dispatcher.run_one, as_task=True)):
                    break

        concurrently(confirm, [None], meanwhile=study.watcher.raise_if_cancelled)
        result, refusal = tasks.judge(session), session.refusal()
        session.store(result)
    tried = f"{count(len(search.state.nodes), 'candidate')} and {count(search.evaluations, 'evaluation')}"
    summary = f"Verdict: {result.verdict}, after {tried}."
    if result.score is not None:
        summary += f" The best scores {result.score:.6g} on fresh runs."
    study.publish(summary, tables.verdicts([result]).markdown())
    study.account.refusal = refusal
    return study.account.conclude(result)


@flow("climb")
def climb(options: ClimbOptions) -> ClimbResult:
    """Search for a better program, and confirm the best on fresh runs."""
    # A worker starts in a temporary folder, and the user's code names its files from the project's.
    with chdir(options.locate().root) if deployment.id else nullcontext(), placing_errors():
        request = requests.named(options)
        with Study("climb", request.project, request.cap) as study, ExitStack() as record:
            return finish(study, open_search(study, request, record), record)
