"""What happens inside a run. A run spec names its procedure, so that `sandbox-rep` is the same in every flow."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from research._util.masker import Masker
from research.execution.run import RunSpec
from research.metrics.readings import Readings
from research.sandbox import machine
from research.sandbox.backends import backend
from research.sandbox.contract import Outcome, Sandbox, SandboxSpec


@dataclass(frozen=True)
class RunContext:
    spec: RunSpec
    box: SandboxSpec
    """After the set-up, if there is one."""
    env: Mapping[str, str]
    """With the secrets and `RESEARCH_SEED`."""
    mask: Masker
    watched: Sequence[str] = ()
    """The files of which it is still to be found out whether they are read."""

    def open(self, **changes: object) -> AbstractContextManager[Sandbox]:
        return backend(self.box.runtime.backend).open(self.box.model_copy(update=changes))

    def command(self, sandbox: Sandbox) -> Outcome:
        """Run the scenario's."""
        return run_in(sandbox, self.spec.scenario.command, self.spec.scenario.timeout, self.env)


@dataclass(frozen=True)
class Done:
    outcome: Outcome
    """Of the command that decides whether the run failed."""
    found: Readings = field(default_factory=Readings)
    files: Mapping[str, bytes] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict)
    """JSON. Secrets are masked later, in these and in the files."""
    spent: tuple[float | None, int | None] | None = None
    """Dollars and tokens, each `None` if unknown. Without it, the command's `cost_usd` counts."""
    read: tuple[str, ...] | None = None
    """Which of the watched files the command read, if that is known."""
    transport_error: str | None = None
    """A transport failure that has had its one retry inside the run."""


def run_in(sandbox: Sandbox, command: Sequence[str], timeout: float, env: Mapping[str, str]) -> Outcome:
    outcome = sandbox.run(command, timeout=timeout, env=env)
    if not outcome.ok:
        machine.require_disk()  # Now, before closing the sandbox frees some.
    return outcome
