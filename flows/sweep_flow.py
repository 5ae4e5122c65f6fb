"""The `sweep` flow, and its two halves, `screen` and `validate`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from prefect.runtime import flow_run
from research.flows.propose_flow import append_proposals, how_many
from research.flows.running import running
from research.flows.runtime import parameters as p
from research.flows.runtime.flow import flow, spending
from research.flows.runtime.hosts import Hosts, connect
from research.flows.runtime.notifications import notifier
from research.flows.runtime.publish import announce, publish

from research import tasks
from research._util.progress import say
from research.budget.account import Account
from research.errors import ResearchError
from research.execution import caches
from research.experiment.pinner import pin
from research.experiment.questions import PinnedQueue
from research.llm.choice import chosen_model
from research.spec.frozen_file import FrozenFile
from research.spec.project import Project
from research.spec.queue import Queue
from research.spec.settings import ModelSettings
from research.store.models import Screening, Verdict
from research.sweep import frozen_queue
from research.sweep.judge import Judgement
from research.sweep.order import screenings
from research.sweep.session import open_sweep


def admit(project: Project, queue: Queue, hosts: Hosts) -> PinnedQueue:
    """The first two stages: from a queue to the questions that are worth a sandbox."""
    variants = tasks.propose(queue.unexpanded, queue.hypotheses, None, 0)
    queue = queue.extended(variants.items, project)
    if not queue.candidates:
        raise ResearchError(
            f"Nothing to judge: {project.show(project.queue)} holds no hypothesis. See docs/hypotheses.md."
        )
    batch = pin(project, queue.candidates, hosts.pin)
    return tasks.static_gate(batch.questions, queue.templates).applied_to(batch)


def measure(
    project: Project,
    queue: Queue,
    account: Account,
    model: ModelSettings | None = None,
    check: Callable[[PinnedQueue], None] | None = None,
) -> Judgement:
    """The pipeline."""
    started = time.monotonic()
    block = notifier(project.options.notify)
    with caches.in_use(), connect(project.options) as hosts:
        batch = admit(project, queue, hosts)
        if check:
            check(batch)
        with open_sweep(project, batch, account.flow, flow_run.id) as (sweep, writer):
            announce(sweep)
            with running(sweep, writer, hosts, account, started) as runner:
                while sweep.attempts and (rounds := tasks.rank(sweep, runner.budget.allowance()).items):
                    runner.run(rounds)
            account.refusal = runner.budget.refusal(sweep) or account.refusal
            findings = tasks.aggregate(sweep)
            judgement = tasks.rank_verdicts(sweep, tasks.judge(sweep, findings))
            if model and model.explain and sweep.attempts:
                from research.flows.model_steps import explained

                judgement = explained(sweep, judgement, account, model)
            writer.add_verdicts(judgement.verdicts, judgement.standings)
        publish(project, sweep, writer, judgement.verdicts, block)
    return judgement


@flow("sweep")
def sweep(
    queue: p.Queue = None,
    *,
    results_dir: p.ResultsDir = None,
    sandbox: p.Sandbox = None,
    jobs: p.Jobs = None,
    dask: p.Dask = None,
    seed: p.Seed = None,
    fresh: p.Fresh = False,
    alpha: p.Alpha = None,
    reps: p.Reps = None,
    max_reps: p.MaxReps = None,
    top_k: p.TopK = None,
    max_runs: p.MaxRuns = None,
    max_time: p.MaxTime = None,
    max_usd: p.MaxUsd = None,
    propose: p.Propose = None,
    retest: p.Retest = None,
    notify: p.Notify = None,
    model: p.Model = None,
    base_url: p.BaseUrl = None,
    api_key_env: p.ApiKeyEnv = None,
    temperature: p.Temperature = None,
    frozen: Annotated[Path | None, p.described("frozen")] = None,
) -> list[Verdict]:
    """Screen every hypothesis in the queue, confirm the promising ones, and give the verdicts, best first."""
    settings = {name: value for name, value in locals().items() if name != "frozen" and value is not None}
    file = FrozenFile.read(frozen) if frozen else None
    pinned: dict[str, Any] = frozen_queue.options(frozen, file) | {"propose": 0} if frozen and file else {}
    project = Project.locate(**pinned | settings)
    check = partial(frozen_queue.check, frozen, file) if frozen and file else None
    chosen = chosen_model(project)
    with spending(project, "sweep") as account:
        if n := how_many(project, chosen):
            append_proposals(project, account, chosen, n)
            if account.refusal and not Queue.read(project).candidates:
                return account.conclude([])
        elif not chosen:
            say("No model is configured, so none is used.")
        return account.conclude(list(measure(project, Queue.read(project), account, chosen, check).verdicts))


@flow("screen")
def screen(
    queue: p.Queue = None,
    *,
    results_dir: p.ResultsDir = None,
    sandbox: p.Sandbox = None,
    jobs: p.Jobs = None,
    dask: p.Dask = None,
    seed: p.Seed = None,
    fresh: p.Fresh = False,
    top_k: p.TopK = None,
    max_runs: p.MaxRuns = None,
    max_time: p.MaxTime = None,
    max_usd: p.MaxUsd = None,
) -> list[Screening]:
    """Rank the queue on a few runs each. Nothing is confirmed until `validate`."""
    project = Project.locate(**locals())
    with spending(project, "screen") as account:
        return account.conclude(list(screenings(measure(project, Queue.read(project), account))))


@flow("validate")
def validate(
    queue: p.Queue = None,
    *,
    results_dir: p.ResultsDir = None,
    sandbox: p.Sandbox = None,
    jobs: p.Jobs = None,
    dask: p.Dask = None,
    seed: p.Seed = None,
    fresh: p.Fresh = False,
    alpha: p.Alpha = None,
    reps: p.Reps = None,
    max_reps: p.MaxReps = None,
    top_k: p.TopK = None,
    max_runs: p.MaxRuns = None,
    max_time: p.MaxTime = None,
    max_usd: p.MaxUsd = None,
    model: p.Model = None,
    base_url: p.BaseUrl = None,
    api_key_env: p.ApiKeyEnv = None,
) -> list[Verdict]:
    """Confirm on fresh runs what the last `screen` found promising or, without one, every hypothesis."""
    project = Project.locate(**locals())
    chosen = chosen_model(project)
    with spending(project, "validate") as account:
        return account.conclude(list(measure(project, Queue.read(project), account, chosen).verdicts))
