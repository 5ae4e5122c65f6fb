"""The inputs and the result of any agent's turn, which is its part of one step of a task."""

from collections.abc import Mapping
from dataclasses import dataclass

from research.bench.atif import Json
from research.bench.attempts import Status
from research.bench.runner.agents import ResolvedAgent
from research.bench.runner.container import AttemptContainer, failure_text
from research.bench.runner.task import TaskStep
from research.sandbox.contract import Outcome

Failure = tuple[Status, str]
"""A failure is the attempt's status and its error."""


@dataclass(frozen=True)
class AgentTurn:
    agent: ResolvedAgent
    container: AttemptContainer
    step: TaskStep
    hosts: tuple[str, ...]
    env: Mapping[str, str]
    usd: float
    tokens: int
    """`usd` and `tokens` are what earlier steps have left."""

    @property
    def prompt(self) -> str:
        return self.agent.spec.instructed(self.step.instruction)

    @property
    def timeout(self) -> float:
        return self.step.agent.timeout_sec or 0

    def begin(self) -> None:
        self.container.act_as(self.step.agent.user, self.hosts)


@dataclass(frozen=True)
class TurnResult:
    trajectory: Json | None = None
    failure: Failure | None = None
    usd: float | None = None
    tokens: int | None = None
    model: str | None = None
    outcome: Outcome | None = None
    """The agent's outcome, if it ran as one command."""
    blocked: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    trace_error: str = ""
    solution_error: str = ""


def timed_out(turn: AgentTurn) -> Failure:
    return "agent-timeout", f"The agent timed out after {turn.timeout:g} s."


def failure_of(outcome: Outcome, turn: AgentTurn) -> Failure | None:
    if outcome.exceeded == "time":
        return timed_out(turn)
    if outcome.exceeded:
        return "agent-error", f"The agent passed the sandbox's limit on {outcome.exceeded}."
    said = f": {failure_text(outcome)}" if (outcome.stdout + outcome.stderr).strip() else "."
    return None if outcome.ok else ("agent-error", f"The agent exited with {outcome.exit_code}{said}")
