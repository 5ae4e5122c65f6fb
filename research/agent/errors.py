"""The errors of models and tools."""

from enum import StrEnum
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


class Fix(StrEnum):
    """What a programmer can do about a bad reply. A caller whose users cannot edit code may reword it."""

    LENGTH = "Raise max_output_tokens, or ask for less."
    TURNS = "Raise max_turns."
    SCHEMA = "Simplify the schema, or use a stronger model."
    TOOL = "Describe the tool more clearly, or use a stronger model."
    REQUEST = "Reword the request, or use another model."


class ModelError(ResearchError):
    """The model gave no usable reply. When a run raises this, it holds the `turns` and the `usage` so far."""

    def __init__(
        self,
        message: str,
        kind: Kind = "invalid",
        *,
        fix: Fix | None = None,
        retry_after: float | None = None,
        advice: str | None = None,
    ) -> None:
        super().__init__(f"{message} {fix}" if fix else message)
        self.kind, self.fix = kind, fix
        self.retry_after = retry_after
        """The seconds to wait before a retry, or None if a retry is of no use."""
        self.advice = advice
        """The correction that the model is sent with the retry."""
        self.turns: tuple[Turn, ...] = ()
        self.usage = Usage()

    @property
    def is_outage(self) -> bool:
        """True if the service failed, so that any other request would probably fail too."""
        return self.kind in ("unreachable", "timeout", "rate-limited", "server", "auth")


class ToolError(ResearchError):
    """A tool raises this to refuse a call. The model reads the message."""
