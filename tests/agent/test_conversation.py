import json
import os

import pytest

from research.agent import Agent, Model, ModelError
from research.agent.conversation import ConversationMemory
from research.errors import MalformedInput, ResearchError
from tests.fake_model import call, last_text, status

CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": '{"at": "a.py"}'}}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Où est le 虫?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "caf\udce9"},
    {"role": "assistant", "content": "In a.py."},
]


@pytest.fixture
def model(fake_model):
    return Model("m", base_url=fake_model.url)


def test_a_later_run_goes_on_from_a_saved_one(fake_model, model, tmp_path):
    def look() -> str:
        return "42"

    path = tmp_path / "new" / "chat.json"
    fake_model.queue(call("look"), "It is 42.", "Yes.")
    for prompt in ("What is it?", "Sure?"):
        memory = ConversationMemory.load(path, missing_ok=True)
        Agent("a", model, tools=[look]).run_sync(prompt, memory=memory)
        memory.save(path)
    said = [message["content"] for message in fake_model.requests[-1].body["messages"] if message["content"]]
    assert said == ["What is it?", "42", "It is 42.", "Sure?"]
    assert (len(ConversationMemory.load(path).messages), path.stat().st_mode & 0o777) == (6, 0o600)


def test_loads_what_it_saved_also_after_an_editor(tmp_path):
    path = tmp_path / "chat.json"
    ConversationMemory(MESSAGES).save(path)
    assert ConversationMemory.load(path).messages == MESSAGES
    path.write_text(json.dumps(MESSAGES, indent=2), encoding="utf-8-sig", newline="\r\n")
    assert ConversationMemory.load(path).messages == MESSAGES


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    ConversationMemory(MESSAGES).save(path := tmp_path / "chat.json")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ResearchError, match="No space left"):
        ConversationMemory().save(path)
    assert (ConversationMemory.load(path).messages, list(tmp_path.iterdir())) == (MESSAGES, [path])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"messages": [\n', "line 2"),
        ('{"name": "x"}', "no list of messages"),
        ('{"format": 2, "messages": []}', "Upgrade"),
        ('[{"role": "user", "content": "a"}, {"role": "robot"}]', "Message 2"),
        ('[{"role": "assistant", "tool_calls": ["look"]}]', "Message 1 is not"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, cause):
    (tmp_path / "chat.json").write_text(content)
    with pytest.raises(MalformedInput, match=f"chat.json.*{cause}"):
        ConversationMemory.load(tmp_path / "chat.json", missing_ok=True)


def test_a_missing_file_is_an_error_unless_allowed(tmp_path):
    with pytest.raises(ResearchError, match="No such file"):
        ConversationMemory.load(tmp_path / "absent.json")


@pytest.mark.parametrize(("keep", "kept"), [(0, 0), (1, 1), (2, 3), (3, 3)])
def test_a_summary_replaces_older_messages_and_parts_no_call(fake_model, model, keep, kept):
    fake_model.queue("They look for a bug.")
    memory = ConversationMemory(MESSAGES)
    assert memory.summarise_sync(model, keep=keep) == "They look for a bug."
    system, summary, *rest = memory.messages
    assert (system, rest) == (MESSAGES[0], MESSAGES[5 - kept :])
    assert summary["content"].endswith("They look for a bug.")
    record = last_text(fake_model.requests[0].body)
    assert ("虫" in record, "look(" in record) == (True, kept < 3)


def test_nothing_is_lost_while_summarising(fake_model, model):
    memory, late = ConversationMemory(MESSAGES), {"role": "user", "content": "One more thing."}
    assert (memory.summarise_sync(model, keep=9), fake_model.requests) == ("", [])
    fake_model.queue(status(400))
    with pytest.raises(ModelError):
        memory.summarise_sync(model, keep=0)
    assert memory.messages == MESSAGES
    fake_model.script = lambda body: memory.extend([late]) or "Short."
    memory.summarise_sync(model, keep=0)
    assert memory.messages[2:] == [late]
