"""One attempt of an agent at a task. docs/reference/bench-tasks.md describes it for users."""

from research.bench.runner.agents import ResolvedAgent, prepare
from research.bench.runner.runs import check, read, run_spec
from research.bench.runner.task import SUITE, Task, load
from research.bench.runner.task_runtime import Ready, host_software, pin

__all__ = [
    "SUITE",
    "Ready",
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
