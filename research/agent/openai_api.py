"""OpenAI's chat completions, as routers, vLLM, Ollama and llama.cpp also speak them."""

import math
from collections.abc import Sequence
from typing import Any

from research.agent import wire
from research.agent.messages import Message, Reply, Usage, text_of

PATH = "/chat/completions"
_FINISH: dict[str, wire.Finish] = {
    "length": "cut-off",
    "model_length": "cut-off",
    "content_filter": "refused",
}


def payload(
    messages: Sequence[Message], tools: Sequence[dict[str, Any]], *, stream: bool, must_answer: bool
) -> dict[str, Any]:
    sent: list[Message] = []
    for message in messages:
        if message["role"] == "system" and len(sent) == 1 and sent[0]["role"] == "system":
            # Many chat templates take only one.
            sent[0]["content"] = f"{text_of(sent[0]['content'])}\n\n{text_of(message['content'])}"
        else:
            sent.append(message.copy())
            sent[-1].pop("thinking_blocks", None)
    body: dict[str, Any] = {"messages": sent}
    if tools:
        body["tools"] = list(tools)
        if must_answer:
            body["tool_choice"] = "none"
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return body


def usage(body: dict[str, Any], *, has_output: bool = True) -> Usage | None:
    counts = body.get("usage")
    if not isinstance(counts, dict):
        return None
    details = counts.get("prompt_tokens_details")
    details = details if isinstance(details, dict) else {}
    inputs, total = counts.get("prompt_tokens"), counts.get("total_tokens")
    outputs = counts.get("completion_tokens") if has_output else 0
    if has_output and isinstance(inputs, int) and isinstance(outputs, int) and isinstance(total, int):
        outputs = max(outputs, total - inputs)  # Some services count reasoning in the total alone.
    return wire.usage(
        inputs, outputs, details.get("cached_tokens"), details.get("cache_write_tokens"), counts.get("cost")
    )


def reply(body: dict[str, Any], model: str, sent: int) -> Reply:
    choice = body["choices"][0] if body["choices"] else {"message": {}}
    message = choice["message"]
    if choice.get("finish_reason") == "error":
        raise ValueError("it ended with an error")
    refusal = text_of(message.get("refusal"))
    finish = "refused" if refusal else _FINISH.get(choice.get("finish_reason") or "", "done")
    kept = {key: message[key] for key in ("reasoning_content", "reasoning_details") if message.get(key)}
    text = refusal or text_of(message.get("content"))
    return wire.reply(text, message.get("tool_calls") or [], finish, model, usage(body), sent, kept)


def vectors(body: dict[str, Any], expected: int) -> list[list[float]]:
    rows = sorted(body["data"], key=lambda row: row.get("index", 0))
    found = [[float(number) for number in row["embedding"]] for row in rows]
    if len(found) != expected:
        raise ValueError(f"{len(found)} vectors came for {expected} texts")
    if not all(vector and len(vector) == len(found[0]) and math.isfinite(sum(vector)) for vector in found):
        raise ValueError("the vectors are empty, not finite or of different lengths")
    return found


class OpenAIStream:
    def __init__(self) -> None:
        self._top: dict[str, Any] = {}
        self._texts: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning_content": []}
        self._calls: list[dict[str, Any]] = []
        self._open: dict[int | None, dict[str, Any]] = {}
        self._finish: str | None = None

    def add(self, event: dict[str, Any]) -> str:
        self._top |= {key: event[key] for key in ("model", "usage") if event.get(key)}
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        self._finish = choice.get("finish_reason") or self._finish
        delta = choice.get("delta") or {}
        for key, pieces in self._texts.items():
            pieces.append(text_of(delta.get(key)))
        for piece in delta.get("tool_calls") or []:
            self._add_call(piece)
        return self._texts["content"][-1]

    def _add_call(self, piece: dict[str, Any]) -> None:
        function = piece.get("function") or {}
        call = self._open.get(piece.get("index"))
        # Some servers give all calls the same index, or none.
        if call is None or (function.get("name") and piece.get("id") and piece["id"] != call.get("id")):
            call = self._open[piece.get("index")] = piece | {"name": "", "pieces": []}
            self._calls.append(call)
        call["name"] = call["name"] or function.get("name")
        call["pieces"].append(function.get("arguments") or "")

    def body(self) -> dict[str, Any] | None:
        if self._finish is None:
            return None
        calls = [
            each | {"function": {"name": each["name"], "arguments": "".join(each["pieces"])}}
            for each in self._calls
        ]
        message = {key: "".join(pieces) for key, pieces in self._texts.items()}
        return self._top | {
            "choices": [{"message": {**message, "tool_calls": calls}, "finish_reason": self._finish}]
        }


new_stream = OpenAIStream
