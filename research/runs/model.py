"""What `sandbox-rep` takes and gives, in every flow."""

import socket
from typing import Literal

from pydantic import Field

from research.frozen import Frozen
from research.sandbox.contract import SandboxSpec
from research.spec.hypothesis import Scenario, Setup

TRANSPORT_EXIT = 75


class Slot(Frozen):
    """A run's place in its round. All runs of a round stay on one host."""

    series: str
    """Names the sweep, and stays the same when that is resumed."""
    round: int
    position: int
    seed: int


class RunSpec(Frozen):
    name: str
    subject: str
    """Derived from the seal: with the slot and the scenario, it identifies this run."""
    slot: Slot
    sandbox: SandboxSpec
    scenario: Scenario
    metrics: tuple[str, ...]
    """The names that someone will look for in its output."""
    env: dict[str, str] = Field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    setup: Setup | None = None
    cores: int | None = None
    """How many cores it gets to itself. `None` shares all of them."""
    gpus: int = 0


class Readings(Frozen):
    """The numbers in a run's output."""

    metrics: dict[str, float] = Field(default_factory=dict)
    cases: dict[str, dict[str, float]] = Field(default_factory=dict)
    """By metric, then case."""
    benchmarks: dict[str, dict[str, float]] = Field(default_factory=dict)
    """By benchmark, then metric."""
    unreadable: dict[str, str] = Field(default_factory=dict)
    """Why a wanted metric has no value."""


class RunResult(Readings):
    status: Literal["ok", "failed", "transport-error"]
    error: str | None = None
    """What went wrong, as the rest of a sentence that starts with the arm."""
    exit_code: int | None = None
    host: str = Field(default_factory=socket.gethostname)
    started_at: float
    elapsed_s: float = 0
    """With the sandbox's start and end, and without set-up."""
    wall_s: float | None = None
    cpu_s: float | None = None
    max_rss_mb: float | None = None
    stdout_tail: str = ""
    stderr_tail: str = ""
