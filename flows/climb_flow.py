"""The `climb` flow."""

import time
from collections.abc import Callable
from contextlib import ExitStack, chdir, nullcontext
from functools import partial
from typing import Any

from prefect import Task
from prefect.runtime import deployment

from research._util.progress import say
from research._util.text import count
from research._util.threads import concurrently
from research._util.user_objects import placing_errors
from research.climb.confirmation import Confirmation
from research.climb.evaluator import Send
from research.climb.journal import BASELINE, MEASURE, Action, Node
from research.climb.options import ClimbOptions
from research.climb.request import Request, from_options
from research.climb.result import ClimbResult
from research.climb.search import Search
from research.climb.session import SearchSession, opened
from research.errors import Cancelled, OverBudget
from research.flows.runtime.flow import flow
from research.flows.runtime.study import Study
from research.report import tables
from research.tasks import climb as tasks

_SHOWN_STEPS = 5
"""After this many steps, those that take less than `_QUICK_S` are no task runs. Their four tasks would take longer."""
_QUICK_S = 1


def open_search(study: Study, request: Request, stack: ExitStack) -> SearchSession:
    """Open the search, or continue it. Closing `stack` ends its record."""
    session = stack.enter_context(opened(request, study.account, study.recording))
    study.dispatcher.serve(session.search.series, [session.pinned_problem.for_search.runtime.backend])
    return session


def step(search: Search, send: Send, action: Action | None = None, *, as_tasks: bool) -> Node | None:
    """Take this action, or else the next, through the first four stages. Return `None` if there is none to take."""

    def call(task: Task[..., Any]) -> Callable[..., Any]:
        return task if as_tasks else task.fn

    if (action := search.claim(action)) is None:
        return None
    try:
        if action.operator == MEASURE:
            node = search.state.node(action.target_id or "")
        else:
            node, rows = call(tasks.propose)(search, action, send)
            needs_gate = node.status == "pending" and node.operator != BASELINE
            if needs_gate and (ruling := call(tasks.static_gate)(search.evaluator, node)).refusal:
                node.status, node.error = "suspect" if ruling.is_suspect else "rejected", ruling.refusal
            search.admit(node, rows)
        if as_tasks:
            search.flush()  # After a kill, only a stored node finds its run in the task cache.
        if node.status == "pending":
            search.check(node, send)
        if node.status in ("pending", "ok"):
            began = time.monotonic()
            runs = search.run(node, send)  # sandbox-rep
            call(tasks.aggregate)(search, node, runs, began, send)
    except OverBudget as error:
        search.refusal = error
        return None
    finally:
        search.release(action)
    return node


def _search(study: Study, search: Search) -> None:
    """Take steps, one thread for each job, until the search is out of budget or ideas."""

    def take_step() -> Node | None:
        pace = search.pace
        is_quick = search.evaluations >= _SHOWN_STEPS and pace.attempt_s + pace.evaluation_s < _QUICK_S
        node = step(search, partial(study.dispatcher.run_one, as_task=not is_quick), as_tasks=not is_quick)
        best = search.state.best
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


def _confirm(study: Study, confirmation: Confirmation) -> None:
    def work(_: object) -> None:
        while rounds := confirmation.next_rounds():
            study.watcher.show(confirmation.search.evaluations, f"Confirming, round {rounds[0].index + 1}")
            send = partial(study.dispatcher.run_one, as_task=rounds[0].stage != "watch")
            if not confirmation.run(rounds[0], send):
                break

    concurrently(work, [None], meanwhile=study.watcher.raise_if_cancelled)


def finish(study: Study, session: SearchSession, record: ExitStack) -> ClimbResult:
    """Search while the budget lasts, then confirm the best program and publish its verdict."""
    search = session.search
    with record:
        search.pace.resume()
        say(
            f"Climbing {session.request.problem.name}. Sandbox: {session.pinned_problem.for_search.runtime.label}."
        )
        _search(study, search)  # propose, static-gate, sandbox-rep, aggregate
        _confirm(study, tasks.rank(session))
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
        request = from_options(options)
        with Study("climb", request.project, request.cap) as study, ExitStack() as record:
            return finish(study, open_search(study, request, record), record)
