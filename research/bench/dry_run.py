"""Finds what `research run` would do, without running, building or asking anything."""

from collections import Counter
from contextlib import closing

from research._util.base_model import Frozen
from research.bench.benchmark import Benchmark
from research.budget.account import Account
from research.errors import OverBudget
from research.report.tables import Stack, Table, facts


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

    def tables(self) -> Stack:
        rows = [(task.id, str(task.attempts_left), task.sandbox) for task in self.tasks]
        head = facts(self.model_dump(exclude={"tasks"}))
        return Stack([head, Table(("task", "to do", "sandbox"), rows, ["to do"])])


def explain(benchmark: Benchmark, constraints: str | None = None, baseline: str | None = None) -> DryRun:
    benchmark.baseline(constraints, baseline)
    pinned, spec = benchmark.pinned(None, build=False), benchmark.spec
    left, budget = Counter(task for task, _ in benchmark.left()), "It fits."
    with closing(Account(benchmark.project, "bench", benchmark.cap())) as account:
        try:
            benchmark.require_budget(account, partial=False)
        except OverBudget as error:
            budget = str(error)
    return DryRun(
        name=spec.name,
        seal=benchmark.frozen.seal,
        agent=spec.agent.kind,
        model=benchmark.frozen.sealed["agent"].get("resolved_model") or spec.agent.model,
        continues=benchmark.earlier.run_id if benchmark.earlier else None,
        attempts=len(pinned.tasks) * spec.attempts,
        attempts_left=left.total(),
        concurrency=benchmark.project.options.jobs,
        network=spec.network,
        most_usd=left.total() * spec.agent.most_usd,
        budget=budget,
        tasks=tuple(
            PlannedTask(id=r.task.id, sandbox=r.runtime.label, attempts_left=left[r.task.id])
            for r in pinned.tasks
        ),
    )
