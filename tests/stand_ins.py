"""Stand-ins for `claude` and `codex`, in POSIX sh, that print the streams of the real programs.

    stand_ins.install("claude-code", 'echo "print(1)" >solution.py', cost=0.25)
    agent = research.coding.locate("claude-code")

The script runs in the workspace, between the stream's opening and closing lines. It has the arguments in "$@",
the prompt in the file "$PROMPT", and `fetch URL`. Keys are dummies, and the endpoints are `fake_model`'s.
Ask for the fixture before a flow starts, since its executors take the variables from this process.
"""

import json
import os
import shlex

import pytest

KEYS = {"ANTHROPIC_API_KEY": "dummy-key-4b1d7e90c2", "OPENAI_API_KEY": "dummy-key-9a63f05d18"}
EXECUTABLES = {"claude-code": "claude", "codex": "codex"}
NEEDED_WORDS = {"claude-code": "-p --verbose --output-format=stream-json", "codex": "exec --json -"}
_START = """#!/bin/sh
for word in %s; do
  case " $* " in *" $word "*) ;; *) echo "error: $word is required" >&2; exit 2 ;; esac
done
PROMPT=$(mktemp)
cat >"$PROMPT"
fetch() {
  if command -v python3 >/dev/null; then
    python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())' "$1"
  else
    wget -qO- "$1"
  fi
}
"""


def claude_init(model="claude-sonnet-4-5", tools=("Task", "Bash", "Edit", "Read", "Write")):
    return {"type": "system", "subtype": "init", "model": model, "tools": list(tools)}


def claude_says(*blocks, parent=None, model="claude-sonnet-4-5"):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {
        "type": "assistant",
        "message": {"model": model, "content": content},
        "parent_tool_use_id": parent,
    }


def claude_call(call_id, tool, arguments, result, *, parent=None, is_error=False):
    answer = {"type": "tool_result", "tool_use_id": call_id, "content": result, "is_error": is_error}
    return [
        claude_says({"type": "tool_use", "id": call_id, "name": tool, "input": arguments}, parent=parent),
        {"type": "user", "message": {"content": [answer]}, "parent_tool_use_id": parent},
    ]


def claude_result(text="Done.", cost=0.25, tokens=(1000, 200), model="claude-sonnet-4-5", **more):
    return {
        "type": "result",
        "subtype": "success",
        "is_error": False,
        "result": text,
        "total_cost_usd": cost,
        "modelUsage": {model: {"inputTokens": tokens[0], "outputTokens": tokens[1]}},
    } | more


def codex_item(item_id, kind, *, event="item.completed", **fields):
    return {"type": event, "item": {"id": item_id, "type": kind, **fields}}


def codex_record(thread, *, tokens=None, model="gpt-5", item=None, response="r1"):
    """A line of a session file: a request's tokens, or an item."""
    if item:
        return {"type": "event_msg", "payload": {"type": "item_completed", "thread_id": thread, "item": item}}
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
    payload = {"thread_id": thread, "response_id": response, "model": model, "usage": usage}
    return {"type": "token_usage_record", "payload": payload}


def _printed(events):
    return "".join(f"printf '%s\\n' {shlex.quote(json.dumps(event))}\n" for event in events)


class StandIns:
    keys = KEYS

    def __init__(self, folder):
        self.folder = folder

    def install(
        self, name, script="", *, text="Done.", cost=0.25, tokens=(1000, 200), events=(), overloaded=False
    ):
        """`events` follow the opening line. `cost` is claude-code's alone. The script may `exit` to cut the stream."""
        if name == "claude-code":
            opening = _printed([claude_init(), *events])
            failure = {"is_error": True, "terminal_reason": "api_error", "api_error_status": 529}
            closing = [claude_says(text), claude_result(text, cost, tokens)]
            closing = [claude_result("API Error: 529", cost, tokens, **failure)] if overloaded else closing
        else:
            opening = _printed(
                [{"type": "thread.started", "thread_id": "main"}, {"type": "turn.started"}, *events]
            )
            record = shlex.quote(json.dumps(codex_record("main", tokens=tokens)))
            opening += f"mkdir -p ~/.codex/sessions; printf '%s\\n' {record} >~/.codex/sessions/main.jsonl\n"
            usage = {"input_tokens": tokens[0], "cached_input_tokens": 0, "output_tokens": tokens[1]}
            failure = {
                "type": "turn.failed",
                "error": {"message": "unexpected status 503 Service Unavailable"},
            }
            closing = [
                codex_item("last", "agent_message", text=text),
                {"type": "turn.completed", "usage": usage},
            ]
            closing = [failure] if overloaded else closing
        path = self.folder / EXECUTABLES[name]
        path.write_text(
            f"{_START % NEEDED_WORDS[name]}{opening}{script}\n{_printed(closing)}exit {int(overloaded)}\n"
        )
        path.chmod(0o755)
        return path


@pytest.fixture
def stand_ins(tmp_path_factory, monkeypatch, fake_model):
    """Both are installed from the start, so that no test finds a developer's real one."""
    made = StandIns(tmp_path_factory.mktemp("stand-ins"))
    for name in EXECUTABLES:
        made.install(name)
    monkeypatch.setenv("PATH", f"{made.folder}{os.pathsep}{os.environ['PATH']}")
    for name in ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN", "CODEX_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in (
        KEYS | {"ANTHROPIC_BASE_URL": fake_model.root, "OPENAI_BASE_URL": fake_model.url}
    ).items():
        monkeypatch.setenv(name, value)
    return made
