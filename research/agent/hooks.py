"""The interfaces through which a caller's own code joins a run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from research.agent.messages import Message, Reply, ToolCall, ToolResult
from research.agent.model import Model
from research.agent.results import Turn

Messages = list[Message]
Confirm = Callable[[ToolCall], bool | Awaitable[bool]]


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """Callbacks at each step of a run. Each may be sync or async, and an exception in one ends the run."""

    before_llm_call: Callable[[Messages, list[dict[str, Any]]], Messages | Awaitable[Messages]] | None = None
    """This hook gets copies of the messages and the tools' schemas, and returns the messages to send."""
    before_tool_call: Callable[[ToolCall], ToolCall | Awaitable[ToolCall | None] | None] | None = None
    """This hook returns the call to make, or None to skip it."""
    after_tool_call: (
        Callable[[ToolCall, ToolResult], ToolResult | str | Awaitable[ToolResult | str]] | None
    ) = None
    """This hook returns the result to use, or only its new content."""
    after_llm_call: Callable[[Reply], object] | None = None
    on_error: Callable[[Exception], object] | None = None
    """This hook sees each bad reply, each exception of a tool, and whatever ends the run."""
    on_turn_complete: Callable[[Turn], object] | None = None


class ContextFitter(Protocol):
    async def fit(self, messages: list[Message], tools: list[dict[str, Any]], model: Model) -> list[Message]:
        """Return the messages to send, without changing those that were given."""


class Memory(Protocol):
    @property
    def messages(self) -> list[Message]: ...

    def extend(self, messages: list[Message], /) -> object: ...
