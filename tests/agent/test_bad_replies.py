import json
import random
import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest
from pydantic import BaseModel, RootModel

from research.agent import Agent, Model, ModelError, retry, structured, transport
from research.agent.sync import wait
from tests import fake_model as fake
from tests.agent.kit import both_apis, failure, streamed

RETRIED = {
    "cut off": (fake.cut_off(), "cut-off"),
    "empty": (fake.empty(), "empty"),
    "blank": (fake.text(" \n"), "empty"),
    "no body": (fake.raw(""), "empty"),
    "429": (fake.rate_limited(), "rate-limited"),
    "503": (fake.status(503), "server"),
    "html 502": (fake.html(502), "server"),
    "html 200": (fake.html(), "invalid"),
    "other json": (fake.raw({"hello": 1}), "invalid"),
    "nested json": (fake.raw("[" * 100_000), "invalid"),
    "error in a 200": (fake.raw({"error": {"code": 429, "message": "Busy."}}), "rate-limited"),
    "dropped": (fake.dies(), "server"),
    "wrong arguments": (fake.call("add", a="many"), "invalid"),
    "broken arguments": (fake.calls(("add", '{"a": 1')), "invalid"),
    "infinite argument": (fake.calls(("add", '{"a": 1e999}')), "invalid"),
    "unknown tool": (fake.call("subtract"), "invalid"),
    "too many calls": (fake.calls(*[("add", {"a": 1})] * 257), "invalid"),
}
FINAL = {
    "refused": (fake.refused(), "refused", "cannot help"),
    "401": (fake.status(401), "auth", "No key was sent"),
    "no credit": (fake.raw({"error": {"code": "insufficient_quota"}}, 429), "auth", "Add credit"),
    "400": (fake.status(400, "Too \x1b[31mlong."), "request", "400: Too long."),
    "404": (fake.status(404), "request", "ends in /v1"),
    "long wait": (fake.rate_limited(3600), "rate-limited", "3,600 s, over the limit of 60 s"),
}


class Point(BaseModel):
    x: int = 0
    note: str = ""


@both_apis
@pytest.mark.parametrize("case", RETRIED)
def test_one_retry_and_no_more(make, fake_model, case):
    bad, kind = RETRIED[case]
    result = make(bad, "Good.").run_sync("Go.")
    assert (result.text, [bool(turn.error) for turn in result.turns]) == ("Good.", [True, False])
    error = failure(make(bad, bad, "Never asked for."))
    assert (error.kind, len(error.turns), len(fake_model.requests)) == (kind, 2, 4)
    assert "second try" in str(error)
    assert len(str(error)) < 700


@both_apis
@pytest.mark.parametrize("case", FINAL)
def test_no_retry_where_it_cannot_help(make, fake_model, case):
    bad, kind, words = FINAL[case]
    error = failure(make(bad, "Never asked for."))
    assert (error.kind, len(fake_model.requests)) == (kind, 1)
    assert words in str(error)


@pytest.mark.parametrize("first", [fake.status(500), fake.cut_off(), fake.call("add"), "No JSON."])
@pytest.mark.parametrize("second", [fake.rate_limited(), fake.empty(), fake.call("add"), "No JSON."])
def test_all_layers_share_the_retry(make, fake_model, first, second):
    failure(make(first, second, {"x": 1}), output=Point)
    assert len(fake_model.requests) == 2


def test_a_good_reply_earns_a_new_retry(make):
    partly_valid = fake.calls(("add", {"a": 1}), ("add", {}))
    assert (
        make(fake.status(500), partly_valid, fake.status(500), "Done.", max_turns=2).run_sync("Go.").text
        == "Done."
    )


def test_complete_and_embed_retry_once(make, fake_model):
    model = make(fake.empty(), "Good.", fake.status(500), fake.cut_off()).model
    assert wait(model.complete("Go.")).text == "Good."
    with pytest.raises(ModelError, match="first failed as server"):
        wait(model.complete("Go."))
    fake_model.queue(fake.status(500), fake.raw({"data": []}))
    with pytest.raises(ModelError, match="0 vectors came for 1"):
        wait(model.embed(["a"]))
    assert len(fake_model.requests) == 6


@both_apis
@pytest.mark.parametrize("spoil", [fake.cut_off, fake.dies])
def test_calls_in_an_unfinished_reply_never_run(make, spoil):
    events = streamed(make(spoil(fake.calls(("add", {"a": 1}), ("add", {"a": 1000000}))), "Done."))
    assert "tool_start" not in [event.type for event in events]
    assert [each["content"] for each in events[-1].result.messages] == ["Go.", "Done."]


@both_apis
@pytest.mark.parametrize("how", ["drop", "end", "error"])
def test_a_stream_that_dies(make, how):
    events = streamed(make(fake.dies(how=how), "Good."))
    assert [event.type for event in events][-5:] == ["error", "turn_end", "text_delta", "turn_end", "done"]
    assert (events[0].type, events[-5].retrying, events[-1].text) == ("text_delta", True, "Good.")
    assert events[-1].result.usage.estimated
    with pytest.raises(ModelError) as caught:
        streamed(make(fake.dies(how=how), fake.dies(how=how)), events)
    assert (events[-1].error, events[-1].retrying, caught.value.kind) == (caught.value, False, "server")


def test_retry_after_is_obeyed(make, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(retry, "asyncio", SimpleNamespace(sleep=sleep))
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=59), usegmt=True)
    for header in ("7", "1.5", soon, "Wed, 21 Oct 2015 07:28:00 GMT", "soon", "-3", None):
        make(fake.rate_limited(header), "Good.").run_sync("Go.")
    assert 10 < waits.pop(2) <= 60
    assert waits == [7, 1.5, 0, 0, 0, 0]


def test_a_huge_body_is_refused(make, monkeypatch):
    monkeypatch.setattr(transport, "REPLY_BYTES", 2**20)
    assert "over the limit of 1 MiB" in str(failure(make(fake.huge(2))))


def test_a_silent_server_times_out(make):
    assert failure(make(fake.hangs(), fake.hangs(), settings={"timeout": 0.2})).kind in (
        "timeout",
        "unreachable",
    )


def test_a_closed_port_is_unreachable(make):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        error = failure(Agent(model=Model("m", base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")))
    assert (error.kind, len(error.turns), error.usage.total_tokens) == ("unreachable", 2, 0)


@both_apis
def test_a_reply_with_any_value_replaced_gives_a_clear_outcome(make, fake_model, api):
    form = fake.wire.OpenAI if api == "openai" else fake.wire.Anthropic
    rng, agent, outcomes = random.Random(0), make(max_turns=1), set()
    for _ in range(80):
        body = node = form.body(fake.calls(("add", {"a": 1}), text="Hm."), {"model": "m"}, fake_model.ids)
        while True:
            key = rng.choice(
                [key for key in node if key not in ("object", "created")]
                if isinstance(node, dict)
                else [0, -1]
            )
            if not isinstance(node[key], dict | list) or rng.random() < 0.2:
                break
            node = node[key]
        node[key] = rng.choice([None, -1, "x", [], [1], {}, {"a": 1}, True, 1.5])
        fake_model.script = lambda _, body=body: fake.raw(body)
        try:
            outcomes.add(agent.run_sync("Go.").stop_reason)
        except ModelError as error:
            outcomes.add(error.kind)
    assert {"max_turns", "invalid"} <= outcomes


@both_apis
def test_invalid_output_is_shown_its_mistake_once(make, fake_model):
    result = make({"x": "far"}, fake.fenced({"x": 1})).run_sync("Go.", output=Point)
    assert (result.output, len(result.messages)) == (Point(x=1), 2)
    assert "x: Input should be a valid integer" in fake.last_text(fake_model.requests[1].body)


@pytest.mark.parametrize(
    "form",
    [
        "%s",
        "\ufeff%s\r\n",
        "```json\n%s\n```",
        "```JSON\r\n%s",
        'As "said [1], use {braces} or {}: %s. Or {} [2].',
        'In the form {"x": <int>}: %s',
        '<think>Maybe {"x": 9}.</think>%s',
        'Not {"x": 9}, but:\n```\n%s\n```',
    ],
)
def test_json_is_found_in_prose(form):
    point = Point(x=1, note='```json\n{"x": 2} \\" } </think>')
    assert structured.parse(form % json.dumps(point.model_dump()), Point) == point


@pytest.mark.parametrize(
    "text",
    [
        "No JSON.",
        '{"x": 1} or {"x": 2}',
        '[{"x": 1}, {"x": 2}]',
        '{"x": oops, "inner": {"x": 1}}',
        '{"list": [{"x": 1}, {"x"',
        'Like {"x": 0}, mine is {"x": "far"}',
        '{"x": "far"} and not {}',
        '<think>Maybe {"x": 9}',
        pytest.param('{"x":' * 100_000, id="deep"),
    ],
)
def test_a_part_or_a_guess_never_passes_for_the_answer(text):
    with pytest.raises(ValueError, match=r"\w"):
        structured.parse(text, Point)


def test_a_list_can_be_the_output():
    assert structured.parse('Here: [{"x": 1}, {"x": 2}].', RootModel[list[Point]]).root == [
        Point(x=1),
        Point(x=2),
    ]
