"""What passes between an agent, its model and its tools."""

from dataclasses import dataclass, field
from typing import Any, Literal

Message = dict[str, Any]
"""A message in OpenAI's chat form, for either API: `role`, `content`, and `tool_calls` or `tool_call_id`."""

ERROR_PREFIX = "Error: "
"""The start of a failed tool's result, since OpenAI's form has no flag for a failure."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]
    unparsed: str | None = None
    """What the model wrote in place of arguments, if that was no JSON object."""


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    name: str
    content: str
    is_error: bool = False

    def message(self) -> Message:
        content = ERROR_PREFIX + self.content if self.is_error else self.content
        return {"role": "tool", "tool_call_id": self.call_id, "content": content}


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """All input tokens, including those that were read from the cache or written to it."""
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    """The cost that the endpoint reported. A sum has one only if every part that used tokens does."""
    estimated: bool = False
    """True if the endpoint reported no usage for all or a part of this."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [part.cost_usd for part in (self, other) if part.total_tokens or part.cost_usd is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            sum(cost or 0.0 for cost in costs) if costs and None not in costs else None,
            self.estimated or other.estimated,
        )


@dataclass(frozen=True)
class Reply:
    text: str
    tool_calls: tuple[ToolCall, ...]
    usage: Usage
    model: str
    """The model's name as the server reports it, often with a version added."""
    finish: Literal["done", "cut-off", "refused"]
    message: Message = field(repr=False)
    """The reply as it goes into the conversation."""


def text_of(content: object) -> str:
    """Return the text of a message's content, which is a string, None or a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if content is None or isinstance(content, str):
        return content or ""
    raise TypeError(f"the content is {type(content).__name__}, not text")
