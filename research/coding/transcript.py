"""What a coding agent did, in one form for all of them."""

from typing import Any, Literal

from research._util.base_model import Frozen
from research.agent import Usage


class TranscriptStep(Frozen):
    kind: Literal["message", "reasoning", "tool", "input"]
    """An `input` is text that the model was given on the way, such as a subagent's task."""
    text: str = ""
    call_id: str | None = None
    tool: str | None = None
    """The tool's name, as the agent calls it."""
    arguments: dict[str, Any] = {}
    result: str | None = None
    """The tool's result, or `None` if the call never ended."""
    is_error: bool = False
    is_denied: bool = False
    """True if the agent's own list of denied tools stopped the call."""
    starts_subagent: bool = False
    trace_is_cut: bool = False
    """True if the subagent that this call started was stopped early, so its last steps may be missing."""
    parent: str | None = None
    """The `call_id` that started the subagent whose step this is. `None` for the agent's own."""


class Transcript(Frozen):
    text: str = ""
    """The final answer."""
    steps: tuple[TranscriptStep, ...] = ()
    usage: Usage | None = None
    """The tokens of the agent and its subagents, or `None` unless all of them are known."""
    usage_by_model: dict[str, Usage] = {}
    """The parts of `usage`, if the agent names their models."""
    cost_usd: float | None = None
    model: str | None = None
    """The model's resolved name, such as the full name for `sonnet`."""
    error: str | None = None
    is_complete: bool = False
    """True if the stream has its opening and its closing line. The agent may still have failed."""
    transport_failure: bool = False
    """True if the agent failed because the endpoint was unreachable or overloaded."""
    retried: bool = False
    """True if an earlier try was lost with its sandbox, so what that one spent is unknown."""

    @property
    def untraced_subagents(self) -> tuple[TranscriptStep, ...]:
        """The calls that started a subagent of which no step was seen, or not all."""
        traced = {step.parent for step in self.steps if step.kind != "input"}
        traced -= {step.call_id for step in self.steps if step.trace_is_cut}
        return tuple(step for step in self.steps if step.starts_subagent and step.call_id not in traced)
