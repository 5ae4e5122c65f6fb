import asyncio
import copy
import json
import random
import sys

import pytest
from tokenizers import Tokenizer, Truncation, models, pre_tokenizers

from research.agent import Agent, Model, ModelError
from research.agent.context import ContextOverflow, ContextWindow
from research.agent.tokens import estimate
from research.errors import UsageError
from tests.fake_model import call, last_text, status

STRATEGIES = ["sliding", "summary", "priority"]
OPENING = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Find the bug."}]


def say(role, content):
    return {"role": role, "content": content}


def exchange(name, *results):
    ids = [f"{name}-{number}" for number in range(len(results))]
    calls = [{"id": id, "type": "function", "function": {"name": "look", "arguments": "{}"}} for id in ids]
    answers = [say("tool", result) | {"tool_call_id": id} for id, result in zip(ids, results, strict=True)]
    return [say("assistant", None) | {"tool_calls": calls}, *answers]


def run_of(turns, label="step"):
    return OPENING + [m for n in range(turns) for m in exchange(f"t{n}", f"{label} {n} " + "word " * 20)]


def fit(window, *arguments):
    return asyncio.run(window.fit(*arguments))


@pytest.fixture
def model(fake_model):
    fake_model.script = lambda body: f"Summary {len(fake_model.requests)}."
    return Model("m", base_url=fake_model.url)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_request_fits_and_keeps_calls_with_their_results(strategy, model, fake_model):
    async def check(seed):
        rng = random.Random(seed)
        window = ContextWindow(size := rng.randint(600, 1500), strategy, reserved_output=100)
        tools = [{"name": "look", "description": "word " * rng.randint(0, 100)}]
        messages, task = list(OPENING), OPENING[1]

        def words():
            return rng.choice(["word ", "語", '"\n', " "]) * rng.choice([0, 5, 40, 90, 3000])

        for number in range(14):
            if rng.random() < 0.3:
                messages += [say("assistant", "So:" + words()), task := say("user", f"Task {number}")]
            else:
                messages += exchange(f"t{number}", *(words() for _ in range(rng.randint(1, 4))))
            before, asked = copy.deepcopy(messages), len(fake_model.requests)
            sent = await window.fit(messages, tools, model)
            assert messages == before
            assert window.count(sent, tools) <= size - 100
            assert all(window.count(r.body["messages"]) <= size - 100 for r in fake_model.requests[asked:])
            assert (sent[:2], task in sent) == (OPENING, True)
            assert sent[-1].get("tool_call_id") == messages[-1].get("tool_call_id")
            owed = []
            for message in sent:
                if message["role"] == "tool":
                    assert message["tool_call_id"] == owed.pop(0)
                else:
                    assert not owed
                    owed = [each["id"] for each in message.get("tool_calls", ())]
            assert not owed

    async def check_all():
        for seed in range(12 if strategy == "summary" else 40):
            await check(seed)

    asyncio.run(check_all())


def test_sliding_keeps_as_many_of_the_newest_turns_as_fit():
    messages = run_of(30)
    size = ContextWindow(1).count
    assert fit(ContextWindow(size(messages), reserved_output=0), messages) == messages
    expected = OPENING + messages[-10:]
    assert fit(ContextWindow(size(expected) + 50, reserved_output=50), messages) == expected
    assert fit(ContextWindow(size(expected) + 50, reserved_output=51), messages) == OPENING + messages[-8:]
    assert fit(ContextWindow(size(expected), reserved_output=0), messages, [{}]) == OPENING + messages[-8:]


def test_by_default_it_reserves_what_the_model_may_write(fake_model):
    window, messages = ContextWindow(1000), run_of(40)
    assert (
        850
        < window.count(fit(window, messages, [], Model("m", base_url=fake_model.url, max_output_tokens=100)))
        <= 900
    )
    assert 450 < window.count(fit(window, messages, [], Model("m", base_url=fake_model.url))) <= 500


def test_priority_keeps_what_was_said_over_old_results():
    said = [say("assistant", "It is in the parser."), say("user", "Never touch setup.py.")]
    messages = [*run_of(5), *said, *run_of(30)[2:], say("user", "Go on.")]
    sent = fit(ContextWindow(500, "priority", 0), messages)
    assert (sent[2:4], sent[-5:]) == (said, messages[-5:])
    assert said[1] not in fit(ContextWindow(500, "sliding", 0), messages)
    own = ContextWindow(500, "priority", 0, priority=lambda m: "step 1 " in (m["content"] or ""))
    assert fit(own, messages)[2:4] == messages[4:6]


def test_a_huge_result_is_cut_and_pushes_out_nothing_later():
    window = ContextWindow(1000, reserved_output=0)
    messages = run_of(2) + exchange("big", "short", "START " + "word " * 50_000 + "END")
    *_, short, cut = sent = fit(window, messages)
    assert (short["content"], cut["content"][:5], cut["content"][-3:]) == ("short", "START", "END")
    assert "characters left out" in cut["content"]
    assert window.count(sent) > 800
    assert fit(window, messages + exchange("next", "fine"))[:6] == run_of(2)


def test_a_long_first_request_gives_way_in_a_later_conversation():
    messages = [say("user", "word " * 900), say("assistant", "Done."), say("user", "word " * 300)]
    assert fit(ContextWindow(1000, reserved_output=0), messages) == messages[-1:]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_says_what_does_not_fit(strategy, model):
    with pytest.raises(ContextOverflow, match=r"take 2,0\d\d tokens, the tools 2, and 100 .* \(1,000\)"):
        fit(ContextWindow(1000, strategy, 100), [OPENING[0], say("user", "word " * 2000)], [{}], model)


def test_each_message_is_counted_and_summarised_once(model, fake_model):
    counted = []
    window = ContextWindow(1500, "summary", 0, lambda text: counted.append(text) or estimate(text))
    messages = run_of(120)

    async def grow():
        return [await window.fit(copy.deepcopy(messages[:end]), [], model) for end in range(2, 243, 2)][-1]

    sent = asyncio.run(grow())
    records = [last_text(request.body) for request in fake_model.requests]
    assert len(counted) == len(set(counted))
    assert 3 < len(records) < 15
    assert sent[2]["content"].endswith(f"Summary {len(records)}.")
    assert all(f"Summary {number}." in record for number, record in enumerate(records[1:], 1))
    everything = "".join(records) + json.dumps(sent)
    assert [everything.count(f"step {number} ") for number in range(120)] == [1] * 120


def test_runs_that_share_a_window_get_their_own_summaries(model, fake_model):
    fake_model.script = lambda body: "About " + ("red" if "red" in last_text(body) else "blue")
    window = ContextWindow(800, "summary", 0)

    async def run(label):
        # The runs differ only in an early result.
        messages = [*run_of(1, label), *run_of(40)[4:]]
        return [await window.fit(messages[:end], [], model) for end in range(2, 83, 2)][-1][2]["content"]

    async def both():
        return await asyncio.gather(run("red"), run("blue"))

    assert [summary.split()[-1] for summary in asyncio.run(both())] == ["red", "blue"]


def test_a_failed_summary_is_an_error_and_can_be_tried_again(model, fake_model):
    window = ContextWindow(800, "summary", 0)
    fake_model.queue(status(400))
    with pytest.raises(ModelError):
        fit(window, run_of(30), [], model)
    assert "Summary" in fit(window, run_of(30), [], model)[2]["content"]


@pytest.mark.parametrize("api", ["openai", "anthropic"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_both_apis_accept_what_an_agent_sends(fake_model, api, strategy):
    def look() -> str:
        return "word " * 150

    steps = iter([*[call("look")] * 7, "Found."])
    fake_model.script = lambda body: next(steps) if body.get("tools") else "So far, nothing."
    model = Model("m", base_url=fake_model.url, api=api, api_key="test-key")
    result = Agent("a", model, "Be brief.", [look], ContextWindow(900, strategy, 100)).run_sync("Find it.")
    assert (result.text, len(result.messages), fake_model.rejected) == ("Found.", 16, [])
    assert len(result.turns[-1].request_payload["messages"]) < 12
    assert (len(fake_model.requests) > 8) == (strategy == "summary")
    assert result.usage.output_tokens == 5 * len(fake_model.requests)


@pytest.mark.parametrize(
    ("text", "least"), [("沙箱里运行改动", 7), ("песочница", 5), ("0.1234567890", 10), ("f(a[i],{b:-c});", 9)]
)
def test_the_estimate_allows_for_dense_text(text, least):
    assert least <= estimate(text) <= 3 * least


def test_counts_exactly_with_a_tokenizer(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.truncation = Truncation(max_length=8)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    for source in (tmp_path, str(tmp_path / "tokenizer.json")):
        count = ContextWindow(100, tokenizer=source).count
        assert count([say("user", "1234567890\ud800 " * 50)]) - count([say("user", "")]) == 50


def test_bad_settings_are_refused(tmp_path, monkeypatch):
    (tmp_path / "tokenizer.json").write_text("{}")
    for settings, cause in [
        ({"strategy": "newest"}, "Choose sliding"),
        ({"reserved_output": 100}, "less than max_tokens"),
        ({"priority": len}, "needs strategy"),
        ({"tokenizer": tmp_path}, "Cannot load the tokenizer"),
        ({"tokenizer": tmp_path / "absent.json"}, "No such file"),
    ]:
        with pytest.raises(UsageError, match=cause):
            ContextWindow(100, **settings)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(UsageError, match=r"\[tokens\]"):
        ContextWindow(100, tokenizer=tmp_path)
