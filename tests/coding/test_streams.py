"""The events have the forms that the real programs print."""

import copy
import json
import random

import pytest

from research.agent import Usage
from research.coding import Transcript, TranscriptStep
from research.coding.agent import CodingSettings
from research.coding.events import events
from research.coding.locator import PROGRAMS
from tests.stand_ins import claude_call, claude_init, claude_result, claude_says, codex_item, codex_record

CLAUDE = [
    claude_init(model="sonnet"),
    claude_says({"type": "thinking", "thinking": "Hm."}, "Looking."),
    *claude_call("a", "Agent", {"prompt": "Help."}, [{"type": "text", "text": "Started."}]),
    *claude_call("b", "Bash", {"command": "ls"}, "No such file", parent="a", is_error=True),
    *claude_call("c", "Agent", {"prompt": "Hide."}, "Started."),
    {"type": "user", "message": {"content": "Hide."}, "parent_tool_use_id": "c"},
    *claude_call("d", "Agent", {}, "Denied.", is_error=True),
    claude_result("Early.", cost=0.1),
    claude_says("Helped.", parent="a", model="claude-haiku-4-5"),
    claude_result(
        modelUsage={
            "claude-sonnet-4-5": {"inputTokens": 1, "outputTokens": 2, "cacheReadInputTokens": 30},
            "claude-haiku-4-5": {"inputTokens": 400, "outputTokens": 5, "cacheCreationInputTokens": 6000},
        },
        usage={"input_tokens": 1, "output_tokens": 1},
    ),
]
CODEX = [
    {"type": "thread.started", "thread_id": "main"},
    codex_item("0", "error", message="Model metadata not found."),
    {"type": "turn.started"},
    codex_item("1", "command_execution", event="item.started", command="ls", status="in_progress"),
    codex_item(
        "2", "collab_tool_call", tool="spawn_agent", receiver_thread_ids=["child"], status="completed"
    ),
    {"type": "error", "message": "Reconnecting... 1/1 (stream disconnected before completion)"},
    codex_item("1", "command_execution", command="ls", aggregated_output="no", exit_code=2, status="failed"),
    codex_item("3", "agent_message", text="Done."),
    {
        "type": "turn.completed",
        "usage": {"input_tokens": 100, "cached_input_tokens": 40, "output_tokens": 10},
    },
]
RECORDS = [
    codex_record("main", tokens=(100, 10)),
    codex_record(
        "child", item={"type": "SubAgentActivity", "id": "4", "kind": "started", "agent_thread_id": "deep"}
    ),
    *[codex_record("child", tokens=(20, 2))] * 2,
    codex_record("deep", item={"type": "CommandExecution", "id": "5", "command": ["sh", "-c", "ls -l"]}),
    codex_record(
        "deep", item={"type": "AgentMessage", "id": "6", "content": [{"type": "Text", "text": "Deep."}]}
    ),
    codex_record("deep", tokens=(3, 1), model="gpt-5-mini"),
    codex_record("another-run", tokens=(9000, 9000)),
]


def parsed(name, stream, records=(), **settings):
    def lines(values):
        return list(events(b"\n".join(v if isinstance(v, bytes) else json.dumps(v).encode() for v in values)))

    return PROGRAMS[name].transcript(CodingSettings(base_url="", **settings), lines(stream), lines(records))


def test_claude_gives_steps_and_totals_with_its_subagents():
    seen = parsed("claude-code", CLAUDE)
    assert [(step.kind, step.call_id or step.text, step.parent) for step in seen.steps] == [
        ("reasoning", "Hm.", None),
        ("message", "Looking.", None),
        ("tool", "a", None),
        ("tool", "b", "a"),
        ("tool", "c", None),
        ("input", "Hide.", "c"),
        ("tool", "d", None),
        ("message", "Helped.", "a"),
    ]
    call = {"tool": "Bash", "arguments": {"command": "ls"}, "result": "No such file", "is_error": True}
    assert seen.steps[3] == TranscriptStep(kind="tool", call_id="b", parent="a", **call)
    assert [step.call_id for step in seen.untraced_subagents] == ["c"]
    assert (seen.text, seen.cost_usd, seen.model, seen.is_complete) == (
        "Done.",
        0.25,
        "claude-sonnet-4-5",
        True,
    )
    assert seen.usage == Usage(
        input_tokens=6431, output_tokens=7, cached_input_tokens=30, cache_write_tokens=6000
    )
    assert seen.usage.total_tokens == 6438


def test_claude_is_not_complete_if_it_worked_on_after_a_result():
    seen = parsed("claude-code", CLAUDE[:-1])
    assert (seen.is_complete, seen.cost_usd, seen.usage) == (False, None, None)


def test_a_price_that_claude_made_up_is_not_taken():
    usage = {"local": {"inputTokens": 1, "outputTokens": 2, "costBasis": "unknown"}}
    seen = parsed("claude-code", [claude_init(), claude_result(modelUsage=usage)])
    assert (seen.cost_usd, seen.usage.total_tokens) == (None, 3)


def test_an_allowed_tool_that_claude_lacks_is_an_error():
    assert parsed("claude-code", CLAUDE, allowed_tools=("Agent", "Bash(git *)")).error is None
    assert "does not offer Glob" in parsed("claude-code", CLAUDE, allowed_tools=("Glob",)).error


def failed(words, status=None):
    return claude_result(words, is_error=True, terminal_reason="api_error", api_error_status=status)


@pytest.mark.parametrize(
    ("last", "is_transport"),
    [
        (failed("API Error: 529", 529), True),
        (failed("API Error: Request rejected (429)", 429), True),
        (failed("API Error: Connection dropped (ECONNRESET)."), True),
        ({"type": "system", "subtype": "api_retry", "error_status": None}, True),
        (failed("Failed to authenticate.", 401), False),
        (failed("Prompt is too long"), False),
        (claude_result("", is_error=True, subtype="error_max_turns", errors=["Reached maximum"]), False),
        (claude_result("I fixed the connection error."), False),
    ],
)
def test_claudes_transport_failures(last, is_transport):
    assert parsed("claude-code", [claude_init(), last]).transport_failure == is_transport


def test_codex_gives_steps_and_totals_with_its_subagents():
    seen = parsed("codex", CODEX, RECORDS)
    assert [(step.call_id or step.text, step.parent) for step in seen.steps] == [
        *(("1", None), ("2", None), ("4", "2"), ("5", "4"), ("Deep.", "4"), ("Done.", None))
    ]
    assert (seen.steps[0].arguments, seen.steps[0].result, seen.steps[0].is_error) == (
        {"command": "ls"},
        "no",
        True,
    )
    assert seen.steps[3].arguments == {"command": "sh -c 'ls -l'"}
    assert {model: part.total_tokens for model, part in seen.usage_by_model.items()} == {
        "gpt-5": 132,
        "gpt-5-mini": 4,
    }
    assert (seen.text, seen.model, seen.error, seen.untraced_subagents) == ("Done.", "gpt-5", None, ())


def test_codex_has_used_no_tokens_until_its_turn_starts():
    assert (parsed("codex", CODEX[:2]).usage, parsed("codex", CODEX[:3]).usage) == (Usage(), None)


def test_a_codex_subagent_that_was_stopped_at_work_counts_as_untraced():
    began = {"type": "event_msg", "payload": {"thread_id": "deep", "turn_id": "t"}}
    ended = {"type": "event_msg", "payload": {"type": "task_complete", "turn_id": "t"}}
    assert [step.call_id for step in parsed("codex", CODEX, [*RECORDS, began]).untraced_subagents] == ["4"]
    assert not parsed("codex", CODEX, [*RECORDS, began, ended]).untraced_subagents


def test_a_codex_subagent_without_a_trace_makes_the_usage_unknown():
    seen = parsed("codex", CODEX, model="asked")
    assert ([step.call_id for step in seen.untraced_subagents], seen.usage, seen.model) == (
        ["2"],
        None,
        "asked",
    )


@pytest.mark.parametrize(
    ("message", "is_transport"),
    [
        ("exceeded retry limit, last status: 429 Too Many Requests", True),
        ("stream disconnected before completion: error sending request", True),
        ("unexpected status 401 Unauthorized: no connection for you", False),
        ("Codex ran out of room in the model's context window.", False),
    ],
)
def test_codex_failing_at_once_has_used_no_tokens(message, is_transport):
    seen = parsed("codex", [*CODEX[:3], {"type": "turn.failed", "error": {"message": message}}])
    assert (seen.error, seen.transport_failure, seen.usage) == (message, is_transport, Usage())


@pytest.mark.parametrize(("name", "stream"), [("claude-code", CLAUDE), ("codex", CODEX)])
def test_junk_lines_and_unknown_events_change_nothing(name, stream):
    junk = [b"", b"Warning: \xff", b'{"type": "assis', b"[" * 100_000, [1], {"type": 3}, {"type": "new.kind"}]
    mixed = [line for event in stream for line in (json.dumps(event).encode() + b"\r", *junk)]
    assert parsed(name, mixed, RECORDS) == parsed(name, stream, RECORDS)


@pytest.mark.parametrize(("name", "stream"), [("claude-code", CLAUDE), ("codex", CODEX)])
def test_a_field_of_the_wrong_kind_still_gives_a_transcript_that_can_be_stored(name, stream):
    chance = random.Random(0)
    wrong = [
        None,
        -1,
        1e400,
        10**30,
        True,
        "\ud83d",
        [],
        [[3]],
        {},
        json.loads('{"a":' * 250 + "1" + "}" * 250),
    ]
    for _ in range(400):
        both = copy.deepcopy([stream, RECORDS])
        holder = chance.choice(chance.choice(both))
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (holder[key] and isinstance(holder[key], dict | list) and chance.random() < 0.7):
                break
            holder = holder[key]
        holder[key] = chance.choice(wrong)
        seen = parsed(name, *both)
        assert Transcript.model_validate_json(seen.model_dump_json()) == seen
        assert seen.cost_usd in (None, 0.1, 0.25)
