"""What the two APIs share. Their readers raise one of MISSHAPEN at a reply that does not fit."""

import json
import uuid
from contextlib import suppress
from typing import Any, Literal, Protocol

from pydantic_core import from_json

from research.agent.messages import Message, Reply, ToolCall, Usage
from research.agent.meters import estimate
from research.agent.structured import candidates

MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, RecursionError)
Finish = Literal["done", "cut-off", "refused"]


class ReplyStream(Protocol):
    """A stream assembles its events into the body that the same reply would have had without streaming."""

    def add(self, event: dict[str, Any]) -> str:
        """Take one event, and return the text that it adds."""

    def body(self) -> dict[str, Any] | None:
        """Return the whole body, or None if the stream ended early."""


def usage(inputs: Any, outputs: Any, cached: Any, written: Any, cost: Any) -> Usage | None:
    """Return the usage, or None if the counts cannot be true. Some servers report zeros in place of none."""
    counts = (inputs, outputs, cached or 0, written or 0)
    if not all(type(count) is int and 0 <= count < 10**12 for count in counts) or not inputs:
        return None
    is_cost = type(cost) in (int, float) and 0 <= cost < 10**12
    return Usage(
        inputs, outputs, min(counts[2], inputs), min(counts[3], inputs), float(cost) if is_cost else None
    )


def reply(
    text: str,
    calls: list[dict[str, Any]],
    finish: Finish,
    model: str,
    used: Usage | None,
    sent: int,
    kept: Message,
) -> Reply:
    """Build a Reply. `kept` is the model's reasoning, which some services want back with the tools' results."""
    text = text.encode(errors="replace").decode()  # Half a surrogate pair can be neither printed nor sent.
    parsed: dict[str, ToolCall] = {}
    listed = []
    for call in calls:
        # Local servers leave ids out, or repeat them.
        name, given = call["function"]["name"], call.get("id")
        call_id = (
            given
            if given and isinstance(given, str) and given not in parsed
            else f"call_{uuid.uuid4().hex[:24]}"
        )
        if not isinstance(name, str) or not name:
            if finish != "done":
                continue
            raise TypeError("a tool call has no name")
        parsed[call_id] = ToolCall(call_id, name, *_arguments(call["function"].get("arguments")))
        # Never the unparsed text, since servers refuse a conversation that holds broken arguments.
        function = {"name": name, "arguments": json.dumps(parsed[call_id].arguments, ensure_ascii=False)}
        signature = {"extra_content": call["extra_content"]} if call.get("extra_content") else {}
        listed.append({"id": call_id, "type": "function", "function": function} | signature)
    message: Message = {"role": "assistant", "content": text}
    if listed:
        message |= {"content": text or None, "tool_calls": listed} | kept
    used = used or estimate(sent, len(json.dumps(message)))
    return Reply(text, tuple(parsed.values()), used, model, finish, message)


def _arguments(given: Any) -> tuple[dict[str, Any], str | None]:
    text = given if isinstance(given, str) else json.dumps(given)
    if text.strip() in ("", "null"):
        return {}, None
    found = candidates(text) if text.lstrip().startswith("```") else [text]
    with suppress(ValueError, TypeError):
        if len(found) == 1 and isinstance(value := from_json(found[0]), dict):
            json.dumps(value, allow_nan=False)
            return value, None
    return {}, text
