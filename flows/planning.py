"""The `plan` flow."""

import time
from typing import Annotated

from prefect.runtime import flow_run
from pydantic import Field
from research.flows import parameters as p
from research.flows.base import flow, spending
from research.flows.hosts import connect
from research.flows.publishing import announce_sandboxes
from research.flows.running import running
from research.flows.sweeping import admit

from research import caches
from research.errors import ResearchError
from research.help import HELP
from research.results import Plan
from research.spec.project import Project
from research.spec.queue import Queue
from research.sweep import planning
from research.sweep.session import open_sweep


@flow("plan")
def plan(
    queue: p.Queue = None,
    *,
    rounds: Annotated[int | None, Field(description=HELP["rounds"], ge=planning.FEWEST_ROUNDS)] = None,
    results_dir: p.ResultsDir = None,
    sandbox: p.Sandbox = None,
    jobs: p.Jobs = None,
    dask: p.Dask = None,
    seed: p.Seed = None,
    alpha: p.Alpha = None,
    reps: p.Reps = None,
    max_reps: p.MaxReps = None,
    top_k: p.TopK = None,
    max_time: p.MaxTime = None,
) -> list[Plan]:
    """Run each baseline against itself, and say what a sweep can find and what it will cost."""
    project = Project.locate(**{name: value for name, value in locals().items() if name != "rounds"})
    started = time.monotonic()
    with spending(project, "plan") as account, caches.in_use(), connect(project.options) as hosts:
        batch = admit(project, Queue.read(project), hosts)
        if not batch.questions:
            raise ResearchError(
                f"Nothing to plan: no hypothesis passes the gate. The first: {batch.stopped[0].reason}"
            )
        with open_sweep(project, batch, "plan", flow_run.id) as (sweep, writer):
            announce_sandboxes(sweep)
            with running(sweep, writer, hosts, account, started) as runner:
                runner.run(planning.rounds(sweep, rounds or planning.ROUNDS))
                account.refusal = runner.budget.stopped_by
            caches.finish(sweep.series)
            return account.conclude(planning.plans(sweep, sum(hosts.slots.values())))
