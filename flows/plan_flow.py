"""The `plan` flow."""

import time
from typing import Annotated

from prefect.runtime import flow_run
from pydantic import Field
from research.flows.running import running
from research.flows.runtime import parameters as p
from research.flows.runtime.flow import flow, spending
from research.flows.runtime.hosts import connect
from research.flows.runtime.publish import announce_sandboxes
from research.flows.sweep_flow import admit

from research.errors import ResearchError
from research.execution import caches
from research.help import HELP
from research.spec.project import Project
from research.spec.queue import Queue
from research.store.models import Plan
from research.sweep import plan as plan_module
from research.sweep.session import open_sweep


@flow("plan")
def plan(
    queue: p.Queue = None,
    *,
    rounds: Annotated[int | None, Field(description=HELP["rounds"], ge=plan_module.FEWEST_ROUNDS)] = None,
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
                runner.run(plan_module.rounds(sweep, rounds or plan_module.ROUNDS))
                account.refusal = runner.budget.stopped_by
            caches.finish(sweep.series)
            return account.conclude(plan_module.plans(sweep, sum(hosts.slots.values())))
