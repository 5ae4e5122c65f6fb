"""A model's summary of the older part of a conversation."""

import json
from collections.abc import Iterable, Sequence

from research.agent.messages import Message, text_of
from research.agent.model import Model
from research.agent.templates import render
from research.agent.tokens import FRAME_TOKENS, TokenCounter

STANDING = ("system", "developer")
"""The roles whose messages are never dropped or summarised."""
SUMMARY_TOKENS = 2000


def turn_starts(messages: Sequence[Message]) -> list[int]:
    """Return the indexes at which a conversation may be cut, which never part a result from its call."""
    return [index for index, message in enumerate(messages) if message["role"] != "tool" or not index]


def summary_message(summary: str) -> Message:
    """Wrap a summary as a user message. A system message would lend authority to text from a tool's result."""
    return {"role": "user", "content": render("summary-note", summary=summary)}


async def summarise(
    messages: Iterable[Message],
    model: Model,
    counter: TokenCounter,
    *,
    window: int,
    limit: int,
    so_far: str = "",
) -> str:
    """Return a summary of at most `limit` tokens, made in requests of at most `window` tokens each."""
    system = render("summary", words=limit // 2)
    room = window - counter.text(system) - limit - 3 * FRAME_TOKENS

    def line(role: str, text: str, allowed: int) -> str:
        share = allowed
        while True:  # JSON's escapes add tokens.
            encoded = json.dumps({role: counter.clip(text, share)}, ensure_ascii=False) + "\n"
            if (tokens := counter.text(encoded)) <= allowed or share <= 0:
                return encoded
            share = share * allowed // tokens - 1

    batches: list[list[str]] = []
    used = 0
    for message in messages:
        if message["role"] not in STANDING:
            calls = [call["function"] for call in message.get("tool_calls") or ()]
            called = "".join(f"\n{call['name']}({call['arguments']})" for call in calls)
            said = text_of(message.get("content")) + called
            size = counter.text(encoded := line(message["role"], said.strip(), room))
            if not batches or used + size > room:
                batches.append([])
                used = 0
            batches[-1].append(encoded)
            used += size
    for batch in batches:
        record = (line("summary", so_far, limit + FRAME_TOKENS) if so_far else "") + "".join(batch)
        reply = await model.complete(
            [{"role": "system", "content": system}, {"role": "user", "content": record}]
        )
        so_far = counter.clip(reply.text.strip(), limit)
    return so_far
