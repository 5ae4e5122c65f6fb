"""The record of one attempt, and of a benchmark study, whether the harness or Harbor made it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from pydantic import ConfigDict

from research._util.base_model import Frozen, digest

Status: TypeAlias = Literal[
    "scored", "agent-error", "agent-timeout", "verifier-error", "transport-error", "unfinished"
]
NO_ANSWER = ("transport-error", "unfinished")
"""These statuses are counted apart. The errors of agent and verifier count as failures."""


class ChangedFile(Frozen):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    path: str
    kind: str | None
    """The kind is `file` or `exec`, or `None` if the file was deleted."""
    content: bytes | None


class TaskAttempt(Frozen):
    task: str
    """The task's id, as `dataset/name`."""
    attempt: int
    """The attempt's number, from 1."""
    status: Status
    error: str | None = None
    rewards: dict[str, float] = {}
    """The verifier's rewards, whatever the status. A single one is called `reward`."""
    cost_usd: float | None = None
    tokens: int | None = None
    seconds: float | None = None
    model: str | None = None
    """The model, as its endpoint named it."""
    trajectory: str | None = None
    """The trajectory in ATIF's JSON, with those of any subagents embedded."""
    changes: tuple[ChangedFile, ...] = ()
    blocked: tuple[str, ...] = ()
    """The calls that the tool policy stopped."""
    refused: tuple[str, ...] = ()
    """Each `host:port` that the sandbox refused."""
    notes: tuple[str, ...] = ()
    """Remarks for the user, such as what is missing from this record and why."""
    trace_error: str = ""
    """The note that says why a trajectory could not be read, if there is one."""
    solution_error: str = ""
    """The note that says how the oracle's script failed, if it did."""
    output: str = ""
    """The end of what the agent and the verifier printed."""


class BenchTask(Frozen):
    id: str
    dataset: str
    content: str | None
    """A hash of the task's files. Two studies can be compared where it is equal."""


@dataclass(frozen=True)
class BenchStudy:
    id: str
    name: str
    tasks: Sequence[BenchTask]
    attempts_each: int
    attempts: Sequence[TaskAttempt]
    """Every planned attempt, by task and then number. One that has not run is `unfinished`."""
    lost: int = 0
    """The number of transport errors whose attempts were made again."""
    seal: str | None = None
    sealed: Mapping[str, Any] = field(default_factory=dict)
    """All that the seal covers, as JSON: `agent`, `tasks`, `attempts`, `network`, `policy` and so on."""
    source: Literal["research", "harbor"] = "research"
    repeat: int = 1
    """The study's number among those of its seal in its results folder."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every field. Attempts are hashed one at a time, since together they can be large."""
        return digest(vars(self) | {"attempts": list(map(digest, self.attempts))})
