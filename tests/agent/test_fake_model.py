"""The official SDKs check that the fake model speaks the real protocols."""

import json

import anthropic
import openai
import pytest

ASK = [{"role": "user", "content": "What is 1 + 2?"}]
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
STRICT = {"api_key": "k", "max_retries": 0, "_strict_response_validation": True}


@pytest.fixture
def openai_sdk(fake_model):
    with openai.OpenAI(
        base_url=fake_model.url, http_client=openai.DefaultHttpxClient(trust_env=False), **STRICT
    ) as sdk:
        yield sdk


@pytest.fixture
def anthropic_sdk(fake_model):
    client = anthropic.DefaultHttpxClient(trust_env=False)
    with anthropic.Anthropic(base_url=fake_model.root, http_client=client, **STRICT) as sdk:
        yield sdk


@pytest.mark.parametrize("stream", [False, True])
def test_openai_sdk_holds_a_conversation_with_tools(fake_model, openai_sdk, stream):
    def ask(messages):
        request = {"model": "m", "messages": messages}
        request["tools"] = [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
        if not stream:
            return openai_sdk.chat.completions.create(**request)
        with openai_sdk.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
            return events.get_final_completion()

    fake_model.queue(fake_model.calls(("add", {"a": 1}), ("add", {"a": 2}), cached=4), "It is three: é")
    first = ask(ASK)
    message = first.choices[0].message
    assert [json.loads(call.function.arguments) for call in message.tool_calls] == [{"a": 1}, {"a": 2}]
    assert (first.usage.prompt_tokens, first.usage.prompt_tokens_details.cached_tokens) == (10, 4)
    results = [{"role": "tool", "tool_call_id": call.id, "content": "3"} for call in message.tool_calls]
    assert ask([*ASK, message, *results]).choices[0].message.content == "It is three: é"
    for broken in ([*ASK, message, results[0]], [*ASK, *results]):
        with pytest.raises(openai.BadRequestError, match="tool"):
            ask(broken)


@pytest.mark.parametrize("stream", [False, True])
def test_anthropic_sdk_holds_a_conversation_with_tools(fake_model, anthropic_sdk, stream):
    def ask(messages):
        request = {
            "model": "m",
            "max_tokens": 9,
            "messages": messages,
            "tools": [{"name": "add", "input_schema": SCHEMA}],
        }
        if not stream:
            return anthropic_sdk.messages.create(**request)
        with anthropic_sdk.messages.stream(**request) as events:
            return events.get_final_message()

    fake_model.queue(fake_model.calls(("add", {"a": 1}), text="Adding.", cached=4), "It is three: é")
    first = ask(ASK)
    assert (first.content[0].text, first.content[1].input, first.stop_reason) == (
        "Adding.",
        {"a": 1},
        "tool_use",
    )
    assert (first.usage.input_tokens, first.usage.cache_read_input_tokens, first.usage.output_tokens) == (
        6,
        4,
        5,
    )
    said = {"role": "assistant", "content": first.content}
    result = {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": first.content[1].id, "content": "3"}],
    }
    assert ask([*ASK, said, result]).content[0].text == "It is three: é"
    for broken in ([*ASK, said, *ASK], [result]):
        with pytest.raises(anthropic.BadRequestError, match="tool_result"):
            ask(broken)


def test_openai_sdk_reads_the_rest(fake_model, openai_sdk):
    def ask(**more):
        return openai_sdk.chat.completions.create(model="m", messages=ASK, **more)

    assert [model.id for model in openai_sdk.models.list()] == ["fake"]
    assert len(openai_sdk.embeddings.create(model="e", input=["a", "b"]).data) == 2
    fake_model.queue(
        fake_model.cut_off(),
        fake_model.refused("No."),
        fake_model.rate_limited(),
        fake_model.dies(how="error"),
    )
    assert ask().choices[0].finish_reason == "length"
    assert ask().choices[0].message.refusal == "No."
    with pytest.raises(openai.RateLimitError):
        ask()
    with pytest.raises(openai.APIError, match="Overloaded"):
        list(ask(stream=True))


def test_anthropic_sdk_reads_bad_replies(fake_model, anthropic_sdk):
    def ask(**more):
        return anthropic_sdk.messages.create(model="m", max_tokens=9, messages=ASK, **more)

    fake_model.queue(
        fake_model.cut_off(), fake_model.refused(), fake_model.rate_limited(), fake_model.dies(how="error")
    )
    assert [ask().stop_reason, ask().stop_reason] == ["max_tokens", "refusal"]
    with pytest.raises(anthropic.RateLimitError):
        ask()
    with pytest.raises(anthropic.APIError, match="Overloaded"):
        list(ask(stream=True))
