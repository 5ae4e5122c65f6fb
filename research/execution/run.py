"""The input and output of `sandbox-rep`, in every flow."""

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
    """The id of the study, which stays the same when the study is resumed."""
    round: int
    position: int
    seed: int


class RunSpec(Frozen):
    name: str
    subject: str
    """A key derived from the seal. With the slot and the scenario, it identifies this run."""
    slot: Slot
    runtime: Runtime
    workspace: Workspace
    scenario: Scenario
    metrics: tuple[str, ...]
    """The metrics to look for in the run's output."""
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    setup: Setup | None = None
    resources: Resources = Resources()
    network: bool | tuple[str, ...] = False
    mounts: dict[str, Path] = {}
    data: dict[str, str] = {}
    """The fingerprint of each mount, which a set-up may read."""
    watched: tuple[str, ...] = ()
    """The files for which the result should say whether they were read."""
    watch_command: bool = True
    """True if the command is watched as well as the set-up. Once one run has read the files, others need not be."""
    varies_surroundings: bool = False
    """True if the size of the environment and the workspace's path should follow the round's seed."""
    keeps_output: bool = False
    """True if the result should hold the output for comparing it, and not only its end."""
    output_files: tuple[str, ...] = ()
    """The files and folders that count as output."""
    most_usd: float = 0
    most_tokens: int = 0
    """The most that the run's agent may spend. It is reserved, and stays counted unless the run reports a cost."""
    procedure: str = "research.execution.procedures:measure"
    arguments: dict[str, Any] = {}
    """The procedure's arguments, as JSON."""


class SandboxResult(Readings):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    status: Literal["ok", "failed", "transport-error"]
    error: str | None = None
    """The failure, worded as the rest of a sentence that starts with the arm."""
    exit_code: int | None = None
    timed_out: bool = False
    """True if the scenario's command passed its timeout."""
    retried: bool = False
    """True if the first try ended in a transport failure."""
    host: str = Field(default_factory=machine.name)
    started_at: float
    elapsed_s: float = 0
    """The run's duration, with the sandbox's start and end but without the set-up."""
    wall_s: float | None = None
    cpu_s: float | None = None
    max_rss_mb: float | None = None
    cost_usd: float | None = None
    """The amount that the command reports having spent on paid services."""
    tokens: int | None = None
    stdout_tail: str = ""
    stderr_tail: str = ""
    outputs: dict[str, str] = {}
    """The condensed streams and output files, by name."""
    left_running: int = 0
    refused: tuple[str, ...] = ()
    """Each `host:port` that the command asked for and was refused."""
    read: tuple[str, ...] | None = None
    """The watched files that the set-up or the command read, or `None` if that is not known."""
    files: dict[str, bytes] = {}
    notes: dict[str, Any] = {}
    """Any further results of the run's procedure."""

    def row(self, spec: RunSpec, run_id: str, **labels: object) -> dict[str, Any]:
        """Return this result as a row of the store's `reps` table."""
        started_at = datetime.fromtimestamp(self.started_at, UTC)
        own = {
            "run_id": run_id,
            "scenario": spec.scenario.id,
            "subject": spec.subject,
            "started_at": started_at,
        }
        return self.model_dump(exclude={"files", "notes"}) | dict(spec.slot) | own | labels


class SandboxResults(Frozen):
    items: tuple[SandboxResult, ...]
    flow_run_id: str | None = None
    """The flow run that made the runs and paid for them. It is an earlier one if they come from the task cache."""
