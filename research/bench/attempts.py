"""What became of each attempt, and a whole run of them, whoever made it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from pydantic import ConfigDict

from research._util.base_model import Frozen

Status: TypeAlias = Literal[
    "scored", "agent-error", "agent-timeout", "verifier-error", "transport-error", "unfinished"
]
"""The three errors of agent and verifier are failures. The last two are no answer, and are counted apart."""
SOLUTION_FAILED = "The solution exited with"
"""How an attempt's note begins if the oracle's own script failed."""


class ChangedFile(Frozen):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    path: str
    kind: str | None
    """`file` or `exec`, or `None` if it was deleted."""
    content: bytes | None


class TaskAttempt(Frozen):
    task: str
    """`dataset/name`."""
    attempt: int
    """From 1."""
    status: Status
    error: str | None = None
    rewards: dict[str, float] = {}
    """As the verifier gave them, whatever the status. A single one is called `reward`."""
    cost_usd: float | None = None
    tokens: int | None = None
    seconds: float | None = None
    model: str | None = None
    """As its endpoint named it."""
    trajectory: str | None = None
    """ATIF, as JSON, with any subagents' in it."""
    changes: tuple[ChangedFile, ...] = ()
    blocked: tuple[str, ...] = ()
    """What the tool policy stopped."""
    refused: tuple[str, ...] = ()
    """Each `host:port` that the sandbox refused."""
    notes: tuple[str, ...] = ()
    """What is missing from this record, and why."""
    output: str = ""
    """The end of what the agent and the verifier printed."""


class Planned(Frozen):
    id: str
    dataset: str
    content: str | None
    """A hash of the task's files. Runs can be compared where it is equal."""


@dataclass(frozen=True)
class BenchStudy:
    id: str
    name: str
    tasks: Sequence[Planned]
    attempts_each: int
    attempts: Sequence[TaskAttempt]
    """One for each planned task and attempt, in that order. What has not run is `unfinished`."""
    lost: int = 0
    """Transport errors whose attempts a later resume made again."""
    seal: str | None = None
    sealed: Mapping[str, Any] = field(default_factory=dict)
    """All that the seal covers, as JSON: `agent`, `tasks`, `attempts`, `network`, `policy` and so on."""
    source: Literal["research", "harbor"] = "research"
    repeat: int = 1
    """Which run of this seal it is in its results folder."""
