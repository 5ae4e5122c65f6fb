"""What any agent is given for one step of a task, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass

from research.bench.attempts import Status
from research.bench.runner.agents import ResolvedAgent
from research.bench.runner.atif import Json
from research.bench.runner.stage import Stage, last_words
from research.bench.runner.task import TaskStep
from research.sandbox.contract import Outcome


@dataclass(frozen=True)
class AgentTurn:
    player: ResolvedAgent
    stage: Stage
    step: TaskStep
    hosts: tuple[str, ...]
    env: Mapping[str, str]
    usd: float
    tokens: int
    """With `usd`, what earlier steps have left."""

    @property
    def prompt(self) -> str:
        return self.player.agent.instructed(self.step.instruction)

    @property
    def timeout(self) -> float:
        return self.step.agent.timeout_sec or 0

    def begin(self) -> None:
        self.stage.act_as(self.step.agent.user, self.hosts)


@dataclass(frozen=True)
class Played:
    trajectory: Json | None = None
    failure: tuple[Status, str] | None = None
    usd: float | None = None
    tokens: int | None = None
    model: str | None = None
    outcome: Outcome | None = None
    """Of the agent, if it ran as one command."""
    blocked: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    trace_error: str = ""
    solution_error: str = ""


def timed_out(turn: AgentTurn) -> tuple[Status, str]:
    return "agent-timeout", f"The agent timed out after {turn.timeout:g} s."


def failure_of(outcome: Outcome, turn: AgentTurn) -> tuple[Status, str] | None:
    if outcome.exceeded == "time":
        return timed_out(turn)
    if outcome.exceeded:
        return "agent-error", f"The agent passed the sandbox's limit on {outcome.exceeded}."
    said = f": {last_words(outcome)}" if (outcome.stdout + outcome.stderr).strip() else "."
    return None if outcome.ok else ("agent-error", f"The agent exited with {outcome.exit_code}{said}")
