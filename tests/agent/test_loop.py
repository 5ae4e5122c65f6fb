import asyncio
import json
import subprocess
import sys
from contextlib import aclosing
from dataclasses import replace

import pytest
from pydantic import BaseModel

from research.agent import Agent, Hooks, Router, Usage, tool
from research.errors import UsageError
from tests.agent.kit import both_apis, failure, streamed
from tests.fake_model import call, calls, last_text, raw, status, text


class Sum(BaseModel):
    total: int


class Notes:
    def __init__(self):
        self.messages = []

    def extend(self, messages):
        self.messages += messages


@both_apis
def test_a_run_records_each_request_exactly(make, fake_model):
    first = calls(("add", {"a": 1}), ("add", {"a": 5, "b": 5}), cached=4, cache_write=1, cost=0.25)
    result = make(first, text("Done é.", model="m-2", cost=0.5), system="Be brief.").run_sync("Go.")
    assert (result.text, result.stop_reason, result.model) == ("Done é.", "done", "m-2")
    assert result.usage == Usage(20, 10, 4, 1, 0.75)
    assert [turn.request_payload for turn in result.turns] == [
        request.body for request in fake_model.requests
    ]
    assert [each.arguments for each in result.turns[0].tool_calls] == [{"a": 1}, {"a": 5, "b": 5}]
    assert [each.content for each in result.turns[0].tool_results] == ["3", "10"]
    assert [each["role"] for each in result.messages] == ["user", "assistant", "tool", "tool", "assistant"]
    assert "Be brief." in json.dumps(fake_model.requests[1].body)
    assert result.seconds >= sum(turn.seconds for turn in result.turns) > 0
    assert fake_model.connections == 1


@both_apis
def test_a_stream_gives_the_same_run_as_events(make):
    words = "Three\u2028or so, é."
    events = streamed(make(calls(("add", {"a": 1, "b": 2}), cached=4), words))
    kinds = ["tool_start", "tool_end", "turn_end", *["text_delta"] * 3, "turn_end", "done"]
    assert [event.type for event in events] == kinds
    assert (
        "".join(event.text for event in events if event.type == "text_delta")
        == words
        == events[-1].result.text
    )
    assert (events[1].tool_result.content, events[-1].result.usage) == ("3", Usage(20, 10, 4))


def test_leaving_a_stream_stops_the_run(make, fake_model):
    ran = []

    async def leave():
        async with aclosing(
            make(call("note"), "Done.", tools=[tool(name="note")(lambda: ran.append(1))]).run_stream("Go.")
        ) as events:
            async for _ in events:
                await asyncio.sleep(0.05)
                break
        return len(asyncio.all_tasks())

    assert (asyncio.run(leave()), ran, len(fake_model.requests)) == (1, [], 1)


def test_a_server_that_does_not_stream_still_gives_text(make):
    events = streamed(make(raw({"choices": [{"message": {"content": "Whole."}}]})))
    assert (events[0].type, events[0].text) == ("text_delta", "Whole.")


def test_calls_without_ids_or_an_index_stay_apart(make):
    def chunk(delta, finish=None):
        return f"data:{json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\r\n\r\n"

    whole = [{"function": {"name": "add", "arguments": {"a": a}}} for a in (1, 2)]
    result = make(raw({"choices": [{"message": {"tool_calls": whole}}]}), "Done.").run_sync("Go.")
    assert [each.content for each in result.turns[0].tool_results] == ["3", "4"]
    pieces = [{"id": f"c{a}", "function": {"name": "add", "arguments": f'{{"a": {a}}}'}} for a in (1, 2)]
    stream = (
        ": alive\r\n\r\n" + "".join(chunk({"tool_calls": [piece]}) for piece in pieces) + chunk({}, "stop")
    )
    events = streamed(make(raw(stream, content_type="text/event-stream"), "Done."))
    assert [each.content for each in events[-1].result.turns[0].tool_results] == ["3", "4"]


@pytest.mark.parametrize("api", ["anthropic"])
def test_thinking_goes_back_with_the_results(make, fake_model):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    make(
        raw({"content": [thought, {"type": "tool_use", "id": "t", "name": "add", "input": {"a": 1}}]}), "3"
    ).run_sync("Go.")
    assert fake_model.requests[1].body["messages"][1]["content"][0] == thought


@both_apis
def test_max_turns_leaves_a_conversation_that_can_go_on(make):
    result = make(call("add", a=1), call("add", a=2), max_turns=2).run_sync("Go.")
    assert (result.stop_reason, len(result.turns)) == ("max_turns", 2)
    assert make("Four.").run_sync(result.messages).text == "Four."


@both_apis
def test_the_last_turn_must_give_the_output(make, fake_model):
    result = make(call("add", a=1), {"total": 3}, max_turns=2).run_sync("Go.", output=Sum)
    first, last = (request.body for request in fake_model.requests)
    assert result.output == Sum(total=3)
    assert "tool_choice" not in first
    assert last["tool_choice"] in ("none", {"type": "none"})
    assert "final answer now" in last_text(last)
    error = failure(make(call("add", a=1), call("add", a=1), max_turns=1), output=Sum)
    assert "Raise max_turns" in str(error)
    assert [turn.tool_results for turn in error.turns] == [(), ()]


@both_apis
def test_missing_usage_is_estimated_and_says_so(make):
    for reply in (text("Some words.", usage=None), text("Some words.", usage=(0, 0))):
        for usage in (make(reply).run_sync("Go.").usage, streamed(make(reply))[-1].result.usage):
            assert usage.estimated
            assert min(usage.input_tokens, usage.output_tokens) > 0


def test_a_cost_for_only_some_requests_is_no_total(make):
    assert make(calls(("add", {"a": 1}), cost=1.0), "Done.").run_sync("Go.").usage.cost_usd is None


def test_hooks_change_and_observe(make, fake_model):
    seen = []

    async def shout(messages, tools):
        messages[0]["content"] += "!"
        return messages

    hooks = Hooks(
        before_llm_call=shout,
        before_tool_call=lambda call: (
            replace(call, arguments={"a": 40}) if call.arguments["a"] == 1 else None
        ),
        after_tool_call=lambda call, result: replace(result, content=f"<{result.content}>"),
        after_llm_call=lambda reply: seen.append("reply"),
        on_error=lambda error: seen.append(error.kind),
        on_turn_complete=lambda turn: seen.append("turn"),
    )
    result = make(calls(("add", {"a": 1}), ("add", {"a": 2})), status(500), "Done.", hooks=hooks).run_sync(
        "Go."
    )
    changed, skipped = result.turns[0].tool_results
    assert (changed.content, skipped.is_error, "skipped" in skipped.content) == ("<42>", True, True)
    assert [request.body["messages"][0]["content"] for request in fake_model.requests] == ["Go.!"] * 3
    assert result.messages[0]["content"] == "Go."
    assert seen == ["reply", "turn", "server", "turn", "reply", "turn"]


@pytest.mark.parametrize("hook", ["before_llm_call", "after_tool_call"])
def test_a_hook_that_forgets_to_return_is_named(make, hook):
    with pytest.raises(UsageError, match=f"{hook} returned NoneType"):
        make(call("add", a=1), hooks=Hooks(**{hook: lambda *_: None})).run_sync("Go.")


def test_the_context_fits_each_request_and_its_own_requests_count(make, fake_model):
    class Summarise:
        async def fit(self, messages, tools, model):
            return [{"role": "user", "content": (await model.complete(messages)).text}]

    result = make("Short.", "Done.", context=Summarise()).run_sync("Long.")
    assert (last_text(fake_model.requests[1].body), result.messages[0]["content"]) == ("Short.", "Long.")
    assert result.usage == Usage(20, 10)


def test_memory_comes_first_and_gains_only_finished_runs(make, fake_model):
    notes = Notes()
    make("One.").run_sync("First.", memory=notes)
    failure(make(status(400)), memory=notes)
    make("Two.").run_sync("Second.", memory=notes)
    assert [each["content"] for each in notes.messages] == ["First.", "One.", "Second.", "Two."]
    assert fake_model.requests[-1].body["messages"] == notes.messages[:3]


def test_a_subagent_sees_only_its_task_and_counts_in_the_totals(make, fake_model):
    adder = make(name="the adder").as_tool(output=Sum)
    result = make(call("the_adder", task="Add."), {"total": 3}, "Three.", tools=[adder]).run_sync("Secret.")
    assert result.turns[0].tool_results[0].content == '{"total":3}'
    assert "Secret." not in json.dumps(fake_model.requests[1].body)
    assert result.usage == Usage(30, 15)


def test_nested_subagents_count_in_the_totals_even_when_they_fail(make):
    middle = make(tools=[make().as_tool("inner")]).as_tool("middle")
    replies = call("middle", task="A."), call("inner", task="B."), "Inner.", status(400), "Done."
    assert make(*replies, tools=[middle]).run_sync("Go.").usage == Usage(40, 20)
    assert list(middle.parameters["properties"]) == ["task"]


@pytest.mark.parametrize(
    ("reply", "words"), [(status(400), "answered 400"), (call("add", a=1), "no answer after 1 turn")]
)
def test_a_subagent_that_fails_is_an_error_result(make, reply, words):
    helper = make(max_turns=1).as_tool("helper")
    [result] = (
        make(call("helper", task="Add."), reply, "Sorry.", tools=[helper])
        .run_sync("Go.")
        .turns[0]
        .tool_results
    )
    assert result.is_error
    assert words in result.content


def test_an_agent_that_calls_itself_comes_to_an_end(make, fake_model):
    agent = make(max_turns=1)
    agent.tools.append(agent.as_tool("me"))
    fake_model.script = lambda body: call("me", task="Again.")
    assert (agent.run_sync("Go.").stop_reason, len(fake_model.requests)) == ("max_turns", 9)


def test_the_router_picks_and_runs(make, fake_model):
    agents = [make(name="maths", description="Does sums."), make(name="poet", system="Rhyme.")]
    fake_model.queue({"agent": "poet"}, "Roses.")
    result = Router(agents).run_sync("A verse.")
    assert (result.agent, result.text, result.usage, len(result.turns)) == (
        "poet",
        "Roses.",
        Usage(20, 10),
        2,
    )
    assert "Does sums." in fake_model.requests[0].body["messages"][0]["content"]
    fake_model.script = lambda body: {"agent": "nobody"}
    assert "'maths' or 'poet'" in str(failure(Router(agents)))
    assert asyncio.run(Router(agents, default="poet").pick("Hm.")) is agents[1]
    fake_model.queue(status(401))
    assert failure(Router(agents, default="poet")).kind == "auth"


def test_concurrent_runs_of_one_agent_keep_their_own_totals(make, fake_model):
    fake_model.script, agent = last_text, make()

    async def many():
        return await asyncio.gather(*(agent.run(f"n{n}") for n in range(12)))

    assert [(each.text, each.usage) for each in asyncio.run(many())] == [
        (f"n{n}", Usage(10, 5)) for n in range(12)
    ]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda make: Agent("a"), "has no model"),
        (lambda make: make(max_turns=0), "max_turns is 0"),
        (
            lambda make: make(tools=[tool(name="a")(lambda: 1), tool(name="a")(lambda: 2)]),
            "two tools named a",
        ),
        (lambda make: make().run_sync(" "), "prompt is empty"),
        (lambda make: make().run_sync([{"role": "human", "content": "Hi."}]), "Message 1"),
        (lambda make: make().run_sync("Go.", output=dict), "Pydantic model"),
        (lambda make: make(settings={"timeout": 0}), "timeout is 0"),
        (lambda make: Router([make(), make()]), "name of its own"),
    ],
)
def test_mistakes_are_named_before_any_request(make, fake_model, mistake, words):
    with pytest.raises(UsageError, match=words):
        mistake(make)
    assert fake_model.requests == []


def test_the_import_is_light():
    code = "import sys, research.agent; print(*{'prefect', 'scipy', 'pyarrow', 'openai', 'anthropic'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
