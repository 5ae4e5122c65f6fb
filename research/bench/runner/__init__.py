"""Makes one attempt of an agent at a task. docs/reference/bench-tasks.md describes that for users."""

from research.bench.runner.agents import ResolvedAgent, prepare
from research.bench.runner.runs import check, read, run_spec
from research.bench.runner.task import Task, load
from research.bench.runner.task_runtime import PinnedTask, host_software, pin

__all__ = [
    "PinnedTask",
    "ResolvedAgent",
    "Task",
    "check",
    "host_software",
    "load",
    "pin",
    "prepare",
    "read",
    "run_spec",
]
