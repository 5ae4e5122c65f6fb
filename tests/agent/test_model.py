import json
import logging
import socket
from contextlib import contextmanager

import pytest

from research.agent import Agent, Model, ModelError, Usage, tool
from research.agent.endpoint import locate
from research.agent.sync import wait
from research.agent.transport import proxy_for
from research.errors import ResearchError, UsageError
from tests import fake_model as fake
from tests.agent.kit import both_apis, failure, streamed

KEY = "sk-test-0123456789abcdefghij"


class Ledger:
    def __init__(self, allowed=100):
        self.allowed, self.reserved, self.settled = allowed, [], []
        self.error = ResearchError("Over budget.")

    @contextmanager
    def request(self, model, *, input_tokens, output_tokens):
        if len(self.reserved) == self.allowed:
            raise self.error
        self.reserved.append((model, input_tokens, output_tokens))
        yield self.settled.append


@pytest.fixture
def keys(fake_model, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OWN_KEY"):
        monkeypatch.setenv(name, f" {name.lower()}\r\n")


@pytest.mark.parametrize(
    ("name", "variable", "settings", "path", "key"),
    [
        ("m", "OPENAI_BASE_URL", {}, "/v1/chat/completions", "Bearer openai_api_key"),
        ("claude-x", "OPENAI_BASE_URL", {}, "/v1/chat/completions", "Bearer openai_api_key"),
        ("claude-x", "ANTHROPIC_BASE_URL", {}, "/v1/messages", "anthropic_api_key"),
        ("m", "OPENAI_BASE_URL", {"base_url": "{}/"}, "/v1/chat/completions", "Bearer openai_api_key"),
        ("m", None, {"base_url": "{}/chat/completions"}, "/v1/chat/completions", None),
        ("claude-x", None, {"base_url": "{}", "api": "anthropic"}, "/v1/messages", None),
        ("m", None, {"base_url": "{}", "api_key_env": "OWN_KEY"}, "/v1/chat/completions", "Bearer own_key"),
        ("m", "OPENAI_BASE_URL", {"api_key": "given"}, "/v1/chat/completions", "Bearer given"),
    ],
)
def test_a_key_goes_only_where_it_belongs(fake_model, keys, monkeypatch, name, variable, settings, path, key):
    if variable:
        monkeypatch.setenv(variable, fake_model.url if variable == "OPENAI_BASE_URL" else fake_model.root)
    model = Model(name, **{setting: value.format(fake_model.url) for setting, value in settings.items()})
    assert model.base_url == fake_model.url
    fake_model.queue("Hello.")
    Agent(model=model if settings else name).run_sync("Go.")
    [request] = fake_model.requests
    assert (request.path, request.headers.get("authorization") or request.headers.get("x-api-key")) == (
        path,
        key,
    )


def test_the_official_endpoints_are_the_defaults_and_need_a_key(fake_model, monkeypatch):
    assert (Model("gpt-x").base_url, Model("claude-x").api) == ("https://api.openai.com/v1", "anthropic")
    assert "max_completion_tokens" in Model("gpt-x").payload([])
    with pytest.raises(ModelError, match="Set ANTHROPIC_API_KEY"):
        locate("claude-x", None, None, None, None).headers()
    monkeypatch.setenv("OPENAI_BASE_URL", fake_model.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert locate("m", "https://api.openai.com/v1", None, None, None).key == ""


@pytest.mark.parametrize(
    ("settings", "words"), [({"api_key_env": "UNSET"}, "Set UNSET"), ({"api_key": f"{KEY}\nx"}, "line break")]
)
def test_an_unusable_key_costs_no_request(make, fake_model, settings, words):
    error = failure(make(settings=settings))
    assert (error.kind, words in str(error), KEY in str(error), fake_model.requests) == (
        "auth",
        True,
        False,
        [],
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "localhost:11434"},
        {"base_url": f"http://me:{KEY}@localhost/v1"},
        {"api_key_env": KEY},
        {"api": "other"},
    ],
)
def test_bad_settings_are_refused_without_showing_a_key(settings):
    with pytest.raises(UsageError, match=next(iter(settings))) as caught:
        Model("m", **settings)
    assert KEY not in str(caught.value)


@both_apis
def test_the_key_shows_nowhere(make, fake_model, caplog):
    caplog.set_level(logging.DEBUG)
    agent = make(
        fake.call("env"),
        f"It is {KEY}.",
        tools=[tool(name="env")(lambda: f"K={KEY}")],
        settings={"api_key": KEY},
    )
    result = agent.run_sync(f"Is it {KEY}?")
    shown = [
        agent,
        vars(agent.model),
        result,
        result.turns,
        result.messages[1:],
        [turn.request_payload for turn in result.turns],
    ]
    assert shown[-1] == [request.body for request in fake_model.requests]
    for echo in (KEY, KEY[:20], "sk-test-0123****ghij", "x" * 385 + KEY):
        fake_model.queue(fake.status(401, f"Bad key {echo}"))
        error = failure(agent)
        shown += [error, error.turns, error.__context__]
    assert "sk-tes" not in repr(shown) + caplog.text


def test_a_placeholder_key_leaves_the_conversation_alone(make, fake_model):
    assert (
        make("Yes, ollama.", settings={"api_key": "ollama"}).run_sync("Is it ollama?").text == "Yes, ollama."
    )
    assert fake.last_text(fake_model.requests[0].body) == "Is it ollama?"


def test_redirects_and_proxies_get_nothing(make, monkeypatch):
    with fake.FakeModel() as other:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, other.root)
        monkeypatch.setenv("no_proxy", "direct.invalid")
        error = failure(make(fake.status(307, location=f"{other.url}/chat/completions")))
        assert ("Redirects are not followed" in str(error), other.connections) == (True, 0)
    hosts = ("far.invalid", "direct.invalid", "localhost", "[::1]", "127.0.0.2")
    assert [proxy_for(locate("m", f"http://{host}/v1", None, None, None)) for host in hosts] == [
        other.root,
        *[None] * 4,
    ]


def test_the_limit_on_output_has_the_name_that_the_server_takes(fake_model):
    fake_model.queue(
        "A.", "B.", fake.status(400, "Not supported. Use 'max_completion_tokens' instead."), "C."
    )
    for name in ("gpt-oss", "o3", "alias"):
        wait(Model(name, base_url=fake_model.url).complete("Go."))
    assert ["max_tokens" in request.body for request in fake_model.requests] == [True, False, True, False]
    assert fake_model.requests[-1].body["max_completion_tokens"] == 4096


def test_the_name_of_the_limit_is_remembered_from_run_to_run(make, fake_model):
    agent = make(fake.status(400, "Use 'max_completion_tokens' instead."), "A.", "B.")
    assert [agent.run_sync("Go.").text for _ in range(2)] == ["A.", "B."]
    assert ["max_tokens" in request.body for request in fake_model.requests] == [True, False, False]


@both_apis
def test_sampling_settings_are_sent_only_when_given(make, fake_model, api):
    make("A.").run_sync("Go.")
    make("B.", settings={"temperature": 0, "top_p": 0.5, "seed": 0}).run_sync("Go.")
    plain, tuned = (request.body for request in fake_model.requests)
    assert tuned == plain | {"temperature": 0, "top_p": 0.5} | ({"seed": 0} if api == "openai" else {})


def test_embeddings_are_batched_ordered_and_metered(make):
    ledger, texts = Ledger(), [f"text {n}" for n in range(70)]
    assert wait(make(settings={"meter": ledger}).model.embed(texts)) == [
        fake.embedding(each) for each in texts
    ]
    assert ledger.settled == [Usage(128), Usage(12)]


@both_apis
def test_the_meter_sees_every_attempt(make, fake_model):
    ledger = Ledger()
    make(
        fake.status(500), fake.call("add", a=1), fake.cut_off(), "Done.", settings={"meter": ledger}
    ).run_sync("語" * 2000)
    assert ledger.settled == [Usage(), *[Usage(10, 5)] * 3]
    for (name, inputs, outputs), request in zip(ledger.reserved, fake_model.requests, strict=True):
        assert (name, outputs) == ("m", 4096)
        assert inputs > len(json.dumps(request.body, ensure_ascii=False).encode())


@both_apis
def test_an_unknown_cost_is_never_settled(make):
    ledger = Ledger()
    streamed(make(fake.dies(), fake.text("Done.", usage=None), settings={"meter": ledger}))
    make(fake.html(), fake.text("Done.", usage=None), settings={"meter": ledger}).run_sync("Go.")
    assert (len(ledger.reserved), ledger.settled) == (4, [])


def test_a_timeout_is_never_settled(make):
    ledger = Ledger(allowed=1)
    with pytest.raises(ResearchError, match="Over budget"):
        make(fake.hangs(), settings={"meter": ledger, "timeout": 1}).run_sync("Go.")
    assert (len(ledger.reserved), ledger.settled) == (1, [])


@pytest.mark.parametrize("api", ["anthropic"])
def test_a_conversation_is_converted_for_anthropic(make):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    called = {"id": "f.add:0", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Earlier."},
        {"role": "user", "content": [image]},
        {"role": "assistant", "content": " ", "tool_calls": [called]},
        {"role": "tool", "tool_call_id": "f.add:0", "content": "Error: No."},
        {"role": "user", "content": "Well?"},
    ]
    body = make("Done.", system="Be brief.").run_sync(messages).turns[0].request_payload
    assert body["system"] == "Be brief.\n\nEarlier."
    assert body["messages"][0]["content"][0]["source"] == {
        "type": "base64",
        "media_type": "image/png",
        "data": "AAAA",
    }
    assert [block.get("is_error") for block in body["messages"][2]["content"]] == [True, None]
    called["function"]["arguments"] = "{"
    with pytest.raises(UsageError, match="chat form"):
        make().run_sync(messages)


def test_no_connection_costs_nothing(make):
    ledger = Ledger()
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        failure(
            Agent(model=Model("m", base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}", meter=ledger))
        )
    assert ledger.settled == [Usage(), Usage()]


@pytest.mark.parametrize("at_once", [1, 2])
def test_the_meters_refusal_passes_out_of_a_subagent(make, fake_model, at_once):
    ledger = Ledger(allowed=0)
    helper = make(settings={"meter": ledger}).as_tool("helper")
    with pytest.raises(ResearchError) as caught:
        make(
            fake.calls(*[("helper", {"task": "Go."})] * at_once), "Never asked for.", tools=[helper]
        ).run_sync("Go.")
    assert (caught.value, len(fake_model.requests)) == (ledger.error, 1)
