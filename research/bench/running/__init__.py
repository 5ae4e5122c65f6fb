"""One attempt of an agent at a task. docs/bench-tasks.md describes it for users."""

from research.bench.running.pinning import Ready, host_software, pin
from research.bench.running.players import Player, prepare
from research.bench.running.runs import check, read, run_spec
from research.bench.running.task import SUITE, Task, load

__all__ = [
    "SUITE",
    "Player",
    "Ready",
    "Task",
    "check",
    "host_software",
    "load",
    "pin",
    "prepare",
    "read",
    "run_spec",
]
