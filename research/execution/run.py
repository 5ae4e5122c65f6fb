"""What `sandbox-rep` takes and gives, in every flow."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from research._util.base_model import Frozen
from research.metrics.readings import Readings
from research.sandbox import machine
from research.sandbox.contract import Runtime
from research.spec.hypothesis import Resources, Scenario, Setup
from research.workspace.layers import Workspace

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
    runtime: Runtime
    workspace: Workspace
    scenario: Scenario
    metrics: tuple[str, ...]
    """The names that someone will look for in its output."""
    env: dict[str, str] = Field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    setup: Setup | None = None
    resources: Resources = Resources()
    network: bool | tuple[str, ...] = False
    mounts: dict[str, Path] = Field(default_factory=dict)
    data: dict[str, str] = Field(default_factory=dict)
    """The fingerprint of each mount, which a set-up may read."""
    watched: tuple[str, ...] = ()
    """The files of which the result should say whether they were read."""
    watch_command: bool = True
    """Whether to watch the command as well as the set-up. Once one run has read the files, others need not."""
    most_usd: float = 0
    most_tokens: int = 0
    """What its agent may spend. It is reserved, and stays counted unless the run says what was spent."""
    procedure: str = "research.execution.measure:measure"
    arguments: dict[str, Any] = Field(default_factory=dict)
    """For the procedure, as JSON."""


class SandboxResult(Readings):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    status: Literal["ok", "failed", "transport-error"]
    error: str | None = None
    """What went wrong, as the rest of a sentence that starts with the arm."""
    exit_code: int | None = None
    retried: bool = False
    """Its first try ended in a transport failure."""
    host: str = Field(default_factory=machine.name)
    started_at: float
    elapsed_s: float = 0
    """With the sandbox's start and end, and without set-up."""
    wall_s: float | None = None
    cpu_s: float | None = None
    max_rss_mb: float | None = None
    cost_usd: float | None = None
    """What the command says that it spent on paid services."""
    tokens: int | None = None
    stdout_tail: str = ""
    stderr_tail: str = ""
    refused: tuple[str, ...] = ()
    """Each `host:port` that it asked for and may not reach."""
    read: tuple[str, ...] | None = None
    """Which of the watched files the set-up or the command read. `None` if that is not known."""
    files: dict[str, bytes] = Field(default_factory=dict)
    notes: dict[str, Any] = Field(default_factory=dict)
    """Whatever else its procedure gives."""

    def row(self, spec: RunSpec, run_id: str, **labels: object) -> dict[str, Any]:
        """As the store's `reps` table has it."""
        started_at = datetime.fromtimestamp(self.started_at, UTC)
        own = {"run_id": run_id, "scenario": spec.scenario.id, "started_at": started_at}
        return self.model_dump(exclude={"files", "notes"}) | dict(spec.slot) | own | labels


class SandboxResults(Frozen):
    items: tuple[SandboxResult, ...]
    flow_run_id: str | None = None
    """Who made the runs, and so paid for them. An earlier flow run, if they come from the task cache."""
