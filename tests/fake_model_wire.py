"""The two protocols of tests/fake_model.py: what each service refuses, and the form of its replies."""

import json
import re

MODELS = {"object": "list", "data": [{"id": "fake", "object": "model", "created": 0, "owned_by": "tests"}]}
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
SHARED = {
    "model",
    "messages",
    "max_tokens",
    "temperature",
    "top_p",
    "stream",
    "tools",
    "tool_choice",
    "metadata",
}
OPENAI = SHARED | {
    "max_completion_tokens",
    "seed",
    "stream_options",
    "response_format",
    "parallel_tool_calls",
    "stop",
    "n",
}
ANTHROPIC = SHARED | {"system", "stop_sequences", "top_k", "thinking"}


def _shared_objections(body, known):
    yield from (f"Unknown parameter: {key}" for key in body.keys() - known)
    yield from (f"{key} is required." for key in ("model", "messages") if not body.get(key))
    if body.get("tools") == [] or ("tool_choice" in body and "tools" not in body):
        yield "tools must not be empty, and tool_choice needs them."


def _tool_objections(tools, schema_key):
    names = [tool["name"] for tool in tools]
    if len(set(names)) < len(names) or not all(map(NAME.fullmatch, names)):
        yield "Tool names must be unique and plain."
    if any(tool.get(schema_key, {}).get("type") != "object" for tool in tools):
        yield f"A tool's {schema_key} must be of type object."


def openai_objections(body, headers):
    yield from _shared_objections(body, OPENAI)
    yield from _tool_objections([tool["function"] for tool in body.get("tools", [])], "parameters")
    if "max_tokens" in body and re.match(r"o\d|gpt-5", body["model"]):
        yield "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if "stream_options" in body and not body.get("stream"):
        yield "stream_options needs stream."
    waiting = []
    for message in body["messages"]:
        if message.get("role") not in ("system", "developer", "user", "assistant", "tool"):
            yield "A message has an unknown role."
        if not isinstance(message.get("content"), str | list) and not message.get("tool_calls"):
            yield "A message has no content."
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                yield "A tool message must answer a call in the message before it."
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            break
        if message.get("tool_calls") == []:
            yield "tool_calls must not be empty."
        for call in message.get("tool_calls") or []:
            waiting.append(call["id"])
            if not isinstance(_loads(call["function"]["arguments"]), dict):
                yield "A call's arguments must be the text of a JSON object."
    if waiting:
        yield f"Each tool call must be followed by its result. Missing: {waiting}"


def anthropic_objections(body, headers):
    yield from _shared_objections(body, ANTHROPIC)
    yield from _tool_objections(body.get("tools", []), "input_schema")
    if "anthropic-version" not in headers or "max_tokens" not in body:
        yield "anthropic-version and max_tokens are required."
    waiting = []
    for message in body["messages"]:
        if message.keys() != {"role", "content"} or message["role"] not in ("user", "assistant"):
            yield "A message has an unknown role or field."
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "Content must not be blank."
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(results) != sorted(waiting) or any(
            block["type"] != "tool_result" for block in blocks[: len(results)]
        ):
            yield "Each tool_use needs one tool_result, at the start of the next message."
        uses = [block for block in blocks if block["type"] == "tool_use"]
        if not all(NAME.fullmatch(use["id"]) and isinstance(use["input"], dict) for use in uses):
            yield "A tool_use needs a plain id, and an object as its input."
        waiting = [use["id"] for use in uses]
    if waiting:
        yield "The last tool_use has no tool_result."


def embedding_objections(body, headers):
    if not body.get("model") or not body.get("input") or not all(body["input"]):
        yield "model and input are required, and no input may be empty."


OBJECTIONS = {
    "/v1/chat/completions": openai_objections,
    "/v1/messages": anthropic_objections,
    "/v1/embeddings": embedding_objections,
}


def embeddings(request, embed):
    texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
    data = [
        {"object": "embedding", "index": index, "embedding": embed(text)} for index, text in enumerate(texts)
    ]
    tokens = sum(len(text.split()) for text in texts)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": request["model"], "data": data, "usage": usage}


def _loads(text):
    try:
        return json.loads(text)
    except (TypeError, ValueError):
        return None


def _dumps(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _pieces(text):
    return [text[start : start + 5] for start in range(0, len(text or ""), 5)]


class OpenAI:
    @staticmethod
    def error(status, message):
        return {
            "error": {
                "message": message,
                "type": "server_error" if status >= 500 else "invalid_request_error",
            }
        }

    @staticmethod
    def body(reply, request, ids):
        said = {"refusal" if reply.finish == "refused" else "content": reply.text or None}
        message = {"role": "assistant", "content": None, "refusal": None} | said
        if reply.calls:
            message["tool_calls"] = [
                {
                    "id": f"call_{next(ids)}",
                    "type": "function",
                    "function": {"name": name, "arguments": _dumps(arguments)},
                }
                for name, arguments in reply.calls
            ]
        finish = "length" if reply.finish == "cut-off" else "tool_calls" if reply.calls else "stop"
        body = {"id": f"chatcmpl-{next(ids)}", "object": "chat.completion", "created": 1_700_000_000}
        body["model"] = reply.model or request["model"]
        body["choices"] = [{"index": 0, "message": message, "finish_reason": finish}]
        if reply.usage:
            body["usage"] = {
                "prompt_tokens": reply.usage[0],
                "completion_tokens": reply.usage[1],
                "total_tokens": sum(reply.usage),
                "prompt_tokens_details": {
                    "cached_tokens": reply.cached,
                    "cache_write_tokens": reply.cache_write,
                },
            } | ({} if reply.cost is None else {"cost": reply.cost})
        return body

    @staticmethod
    def events(body, request):
        top = {key: body[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
        message, finish = body["choices"][0]["message"], body["choices"][0]["finish_reason"]
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{key: piece} for key in ("content", "refusal") for piece in _pieces(message[key])]
        for index, call in enumerate(message.get("tool_calls", [])):
            deltas.append(
                {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
            )
            for piece in _pieces(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        for delta in deltas:
            yield top | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield top | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
        if "usage" in body and request.get("stream_options", {}).get("include_usage"):
            yield top | {"choices": [], "usage": body["usage"]}
        yield "[DONE]"


class Anthropic:
    @staticmethod
    def error(status, message):
        kinds = {
            400: "invalid_request",
            401: "authentication",
            404: "not_found",
            429: "rate_limit",
            529: "overloaded",
        }
        return {"type": "error", "error": {"type": f"{kinds.get(status, 'api')}_error", "message": message}}

    @staticmethod
    def body(reply, request, ids):
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        content += [
            {"type": "tool_use", "id": f"toolu_{next(ids)}", "name": name, "input": arguments}
            for name, arguments in reply.calls
        ]
        stop = {"cut-off": "max_tokens", "refused": "refusal"}.get(
            reply.finish, "tool_use" if reply.calls else "end_turn"
        )
        body = {
            "id": f"msg_{next(ids)}",
            "type": "message",
            "role": "assistant",
            "model": reply.model or request["model"],
        }
        body |= {"content": content, "stop_reason": stop, "stop_sequence": None}
        if reply.usage:
            body["usage"] = {
                "input_tokens": reply.usage[0] - reply.cached - reply.cache_write,
                "output_tokens": reply.usage[1],
                "cache_read_input_tokens": reply.cached,
                "cache_creation_input_tokens": reply.cache_write,
            } | ({} if reply.cost is None else {"cost": reply.cost})
        return body

    @staticmethod
    def events(body, request):
        usage = body.get("usage")
        first = {"usage": usage | {"output_tokens": 1}} if usage else {}
        yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None} | first}
        yield {"type": "ping"}
        for index, block in enumerate(body["content"]):
            if block["type"] == "text":
                blank, deltas = (
                    {"text": ""},
                    [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])],
                )
            else:
                pieces = ["", *_pieces(_dumps(block["input"]))]
                blank, deltas = (
                    {"input": {}},
                    [{"type": "input_json_delta", "partial_json": piece} for piece in pieces],
                )
            yield {"type": "content_block_start", "index": index, "content_block": block | blank}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        last = {"usage": {"output_tokens": usage["output_tokens"]}} if usage else {}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": body["stop_reason"], "stop_sequence": None},
        } | last
        yield {"type": "message_stop"}
