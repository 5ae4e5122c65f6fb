"""Finds what `research run` would do, without running, building or asking anything."""

from collections import Counter
from contextlib import closing
from typing import Any

from research.bench.benchmark import Benchmark
from research.budget.account import Account
from research.errors import OverBudget
from research.report.tables import Stack, Table, facts


def explain(
    benchmark: Benchmark, constraints: str | None, baseline: str | None
) -> tuple[dict[str, Any], Stack]:
    """Return the plan as data for JSON, and as tables for people."""
    benchmark.baseline(constraints, baseline)
    pinned, spec = benchmark.pinned(None, build=False), benchmark.spec
    left, budget = Counter(task for task, _ in benchmark.left()), "It fits."
    with closing(Account(benchmark.project, "bench", benchmark.cap())) as account:
        try:
            benchmark.require_budget(account, partial=False)
        except OverBudget as error:
            budget = str(error)
    head = {
        "name": spec.name,
        "seal": benchmark.frozen.seal,
        "agent": spec.agent.kind,
        "model": benchmark.frozen.sealed["agent"].get("resolved_model") or spec.agent.model,
        "continues": benchmark.earlier.run_id if benchmark.earlier else None,
        "attempts": len(pinned.tasks) * spec.attempts,
        "attempts_left": left.total(),
        "concurrency": benchmark.project.options.jobs,
        "network": spec.network,
        "most_usd": left.total() * spec.agent.most_usd,
        "budget": budget,
    }
    labels = {each.task.id: each.runtime.label for each in pinned.tasks}
    tasks = [{"id": task, "sandbox": label, "attempts_left": left[task]} for task, label in labels.items()]
    rows = [(task, str(left[task]), label) for task, label in labels.items()]
    return head | {"tasks": tasks}, Stack([facts(head), Table(("task", "to do", "sandbox"), rows, ["to do"])])
