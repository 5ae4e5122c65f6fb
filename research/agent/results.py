"""The result of an agent's run, and the events along the way."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from research.agent.messages import Message, Reply, ToolCall, ToolResult, Usage

Output = TypeVar("Output")


@dataclass(frozen=True)
class Turn:
    """One request, and what came of it. A retry is a turn of its own."""

    request_payload: dict[str, Any] = field(repr=False)
    reply: Reply | None
    tool_results: tuple[ToolResult, ...] = ()
    seconds: float = 0.0
    error: str | None = None
    """Why the reply was of no use."""

    @property
    def text(self) -> str:
        return self.reply.text if self.reply else ""

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return self.reply.tool_calls if self.reply else ()


@dataclass(frozen=True)
class RunResult(Generic[Output]):
    text: str
    output: Output
    stop_reason: Literal["done", "max_turns"]
    usage: Usage
    """The total usage of the run, including retries, summaries and subagents."""
    seconds: float
    agent: str
    """The name of the agent that ran."""
    model: str
    """The model's name as the server last reported it."""
    turns: tuple[Turn, ...] = field(repr=False)
    messages: list[Message] = field(repr=False)
    """The whole conversation, without the agent's system prompt."""


@dataclass(frozen=True)
class Event:
    type: Literal["text_delta", "tool_start", "tool_end", "turn_end", "error", "done"]
    text: str = ""
    call: ToolCall | None = None
    tool_result: ToolResult | None = None
    turn: Turn | None = None
    error: Exception | None = None
    retrying: bool = False
    """True if the run goes on after this error. The text since the last `turn_end` is then void."""
    result: RunResult[Any] | None = None


Emit = Callable[[Event], Awaitable[None]]
