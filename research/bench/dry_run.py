"""What `research run` would do, found out without running, building or asking anything."""

from collections import Counter
from contextlib import closing

from research._util.base_model import Frozen
from research.bench.benchmark import Benchmark
from research.budget.account import Account
from research.errors import OverBudget


class PlannedTask(Frozen):
    id: str
    sandbox: str
    attempts_left: int


class DryRun(Frozen):
    name: str | None
    seal: str
    agent: str
    model: str | None
    continues: str | None
    attempts: int
    attempts_left: int
    concurrency: int
    network: tuple[str, ...]
    most_usd: float
    budget: str
    tasks: tuple[PlannedTask, ...]


def explain(job: Benchmark, constraints: str | None = None, baseline: str | None = None) -> DryRun:
    job.baseline(constraints, baseline)
    pinned, left, budget = job.pinned(None, build=False), Counter(task for task, _ in job.left()), "It fits."
    with closing(Account(job.project, "bench", job.cap())) as account:
        try:
            job.require_budget(account, partial=False)
        except OverBudget as error:
            budget = str(error)
    return DryRun(
        name=job.spec.name,
        seal=job.frozen.seal,
        agent=job.spec.agent.kind,
        model=job.frozen.sealed["agent"].get("resolved_model") or job.spec.agent.model,
        continues=job.earlier.run_id if job.earlier else None,
        attempts=len(pinned.tasks) * job.spec.attempts,
        attempts_left=left.total(),
        concurrency=job.project.options.jobs,
        network=job.spec.network,
        most_usd=left.total() * job.spec.agent.most_usd,
        budget=budget,
        tasks=tuple(
            PlannedTask(id=r.task.id, sandbox=r.runtime.label, attempts_left=left[r.task.id])
            for r in pinned.tasks
        ),
    )
