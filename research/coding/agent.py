"""A coding agent that was found on this machine, with all that a sandbox needs to run it."""

from pathlib import Path

from research._util.base_model import Frozen
from research.errors import UsageError
from research.execution.run import RunSpec
from research.spec.hypothesis import Scenario


class CodingSettings(Frozen):
    model: str | None = None
    """The model to use. `None` leaves the choice to the agent."""
    allowed_tools: tuple[str, ...] | None = None
    denied_tools: tuple[str, ...] = ()
    max_turns: int | None = None
    base_url: str


class CodingAgent(CodingSettings):
    name: str
    command: tuple[str, ...]
    """The command, without its arguments, that starts the agent in a sandbox that has the `mounts`."""
    secrets: tuple[str]
    """The name of the variable that holds its credential."""
    env: dict[str, str]
    network: tuple[str]
    mounts: dict[str, Path]
    binary_hash: str
    """The hash of the files that make up the program, wherever they are installed."""

    def run_spec(
        self, prompt: str, base: RunSpec, *, timeout: float, max_usd: float | None = None
    ) -> RunSpec:
        """Return a run in which the agent works on `base`'s workspace. `research.coding.read` reads its result.

        The spec's `secrets` and `network` apply only to the set-up, so the set-up stays cached and never sees
        the agent's credential. The procedure gives the agent its own secret and network.
        """
        if not prompt.strip():
            raise UsageError(f"The prompt for {self.name} is empty.")
        changes = {
            "scenario": Scenario(id=self.name, command=self.command, timeout=timeout),
            "metrics": (),
            "procedure": "research.coding.procedure:work",
            "arguments": {"agent": self.model_dump(mode="json"), "prompt": prompt, "max_usd": max_usd},
        }
        return base.model_copy(update=changes | ({} if base.setup else {"secrets": (), "network": False}))
