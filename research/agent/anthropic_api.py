"""Conversion between Anthropic's Messages API and OpenAI's chat form."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from research.agent import wire
from research.agent.messages import ERROR_PREFIX, Message, Reply, Usage, text_of

PATH = "/messages"
_FINISH: dict[str, wire.Finish] = {
    "max_tokens": "cut-off",
    "model_context_window_exceeded": "cut-off",
    "refusal": "refused",
}
_UNFIT_FOR_ID = re.compile(r"[^A-Za-z0-9_-]")
Block = dict[str, Any]


def payload(
    messages: Sequence[Message], tools: Sequence[dict[str, Any]], *, stream: bool, must_answer: bool
) -> dict[str, Any]:
    system: list[str] = []
    sent: list[Message] = []
    for message in messages:
        if message["role"] in ("system", "developer"):
            system.append(text_of(message["content"]))
        elif blocks := _blocks(message):
            role = "assistant" if message["role"] == "assistant" else "user"
            if sent and sent[-1]["role"] == role:
                sent[-1]["content"] += blocks
            else:
                sent.append({"role": role, "content": blocks})
    body: dict[str, Any] = {"messages": sent}
    if any(system):
        body["system"] = "\n\n".join(system)
    if tools:
        body["tools"] = [_tool(each["function"]) for each in tools]
        if must_answer:
            body["tool_choice"] = {"type": "none"}
    if stream:
        body["stream"] = True
    return body


def _tool(function: dict[str, Any]) -> dict[str, Any]:
    return {"input_schema" if key == "parameters" else key: value for key, value in function.items()}


def _blocks(message: Message) -> list[Block]:
    content = message.get("content")
    if message["role"] == "tool":
        text = text_of(content)
        result = {
            "type": "tool_result",
            "tool_use_id": _UNFIT_FOR_ID.sub("_", message["tool_call_id"]),
            "content": text,
        }
        return [result | {"is_error": True} if text.startswith(ERROR_PREFIX) else result]
    parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    blocks = [*message.get("thinking_blocks", ())]
    # The API refuses blank text.
    blocks += [_part(part) for part in parts if part["type"] != "text" or part["text"].strip()]
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"] or "{}")
        blocks.append(
            {"type": "tool_use", "id": _UNFIT_FOR_ID.sub("_", call["id"]), "name": name, "input": arguments}
        )
    return blocks


def _part(part: Block) -> Block:
    if part["type"] != "image_url":
        return part
    url = part["image_url"]["url"]
    if inline := re.match(r"data:([^;,]+);base64,", url):
        return {
            "type": "image",
            "source": {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]},
        }
    return {"type": "image", "source": {"type": "url", "url": url}}


def usage(body: dict[str, Any]) -> Usage | None:
    try:
        counts = body["usage"]
        read = counts.get("cache_read_input_tokens") or 0
        written = counts.get("cache_creation_input_tokens") or 0
        inputs = counts["input_tokens"] + read + written
        return wire.usage(inputs, counts["output_tokens"], read, written, counts.get("cost"))
    except wire.MISSHAPEN:
        return None


def reply(body: dict[str, Any], model: str, sent: int) -> Reply:
    blocks = body["content"]
    calls = [
        {"id": block.get("id"), "function": {"name": block["name"], "arguments": block.get("input")}}
        for block in blocks
        if block["type"] == "tool_use"
    ]
    thoughts = [block for block in blocks if block["type"] in ("thinking", "redacted_thinking")]
    finish = _FINISH.get(body.get("stop_reason") or "", "done")
    kept = {"thinking_blocks": thoughts} if thoughts else {}
    return wire.reply(text_of(blocks), calls, finish, model, usage(body), sent, kept)


class AnthropicStream:
    def __init__(self) -> None:
        self._message: dict[str, Any] = {}
        self._blocks: dict[int, Block] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._stopped = False

    def add(self, event: dict[str, Any]) -> str:
        match event["type"]:
            case "message_start":
                self._message = event["message"]
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return text_of(event["content_block"].get("text"))
            case "content_block_delta":
                for key in event["delta"].keys() & {"text", "partial_json", "thinking", "signature"}:
                    self._pieces[event["index"], key].append(event["delta"][key])
                return text_of(event["delta"].get("text"))
            case "message_delta":
                counts = {
                    key: value for key, value in (event.get("usage") or {}).items() if value is not None
                }
                # The count of output at the start is only that of the first token.
                so_far = (self._message.get("usage") or {}) | {"output_tokens": None}
                self._message |= event["delta"] | {"usage": so_far | counts}
            case "message_stop":
                self._stopped = True
        return ""

    def body(self) -> dict[str, Any] | None:
        if not self._stopped:
            return None
        for (index, key), pieces in self._pieces.items():
            block = self._blocks[index]
            if key == "partial_json":
                block["input"] = "".join(pieces)
            else:
                block[key] = block.get(key, "") + "".join(pieces)
        return self._message | {"content": list(self._blocks.values())}


new_stream = AnthropicStream
