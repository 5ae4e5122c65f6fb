"""How a model or a tool fails."""

from typing import Literal

from research.agent.messages import Usage
from research.agent.results import Turn
from research.errors import ResearchError

Kind = Literal[
    "unreachable",
    "timeout",
    "rate-limited",
    "server",
    "auth",
    "request",
    "cut-off",
    "empty",
    "refused",
    "invalid",
]


class ModelError(ResearchError):
    """The model gave no usable reply. Out of a run, it holds the `turns` and the `usage` so far."""

    def __init__(
        self,
        message: str,
        kind: Kind = "invalid",
        *,
        retry_after: float | None = None,
        advice: str | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        """Seconds to wait before asking again, or None if asking again is of no use."""
        self.advice = advice
        """What to tell the model when asking again."""
        self.turns: tuple[Turn, ...] = ()
        self.usage = Usage()


class ToolError(ResearchError):
    """Raised by a tool to refuse a call. The model reads the message."""
