"""Clear errors for settings and conversations that cannot work."""

import math
from collections.abc import Sequence

from research.agent.messages import Message
from research.errors import UsageError

ROLES = ("system", "developer", "user", "assistant", "tool")


def at_least_one(**settings: int) -> None:
    for name, value in settings.items():
        if not isinstance(value, int) or isinstance(value, bool) or value < 1:
            raise UsageError(f"{name} is {value!r}. Give a whole number of 1 or more.")


def seconds(timeout: float) -> None:
    if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise UsageError(f"timeout is {timeout!r}. Give a number of seconds above 0.")


def conversation(prompt: str | Sequence[Message]) -> list[Message]:
    if not isinstance(prompt, str | list | tuple):
        raise UsageError(f"The prompt is {type(prompt).__name__}. Give text or a list of messages.")
    if not (prompt.strip() if isinstance(prompt, str) else prompt):
        raise UsageError("The prompt is empty. Give text or a list of messages.")
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    for number, message in enumerate(prompt, 1):
        if not isinstance(message, dict) or message.get("role") not in ROLES:
            raise UsageError(f"Message {number} needs to be a dict whose role is one of {', '.join(ROLES)}.")
        if not isinstance(message.get("content"), str | list) and not message.get("tool_calls"):
            raise UsageError(f"Message {number} needs text as its content.")
        if message["role"] == "tool" and not message.get("tool_call_id"):
            raise UsageError(f"Message {number} is a tool's result, and needs a tool_call_id.")
    return list(prompt)
