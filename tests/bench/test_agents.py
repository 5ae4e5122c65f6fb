import json

import pytest

from research.errors import ResearchError, UsageError
from research.spec.settings import Price
from tests import fake_model as fake
from tests import stand_ins as streams
from tests.bench.task_kit import CHECK, attempt, either, resolved, sh, trace, verdict, write

PRICES = {"tiny": Price(input=1, output=2)}
ATIF = {"schema_version": "ATIF-v1.7", "agent": {"name": "mine", "version": "1", "model_name": "m"}}
STEP = {"step_id": 1, "source": "agent", "message": "Hello."}


def ours(server, **more):
    return {"model": "tiny", "base_url": server.url, **more}


def shell(command):
    return fake.call("shell_exec", command=command)


@either
def test_a_command_gets_the_prompt_its_files_and_its_secrets(tmp_path, sandbox, monkeypatch):
    monkeypatch.setenv("MY_KEY", "key-0123456789")
    script = 'cat >a; cat "$RESEARCH_PROMPT_FILE" >b; echo "$MY_KEY $MODE" >done; echo \'{"cost_usd": 0.25}\''
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "run.sh").write_text(script)
    agent = {"command": ["sh", "/agent/run.sh"], "files": "mine", "secrets": "MY_KEY", "env": {"MODE": "x"}}
    folder = write(tmp_path / "task", test=f'[ -z "$MY_KEY$MODE" ] && {CHECK}')
    made = attempt(folder, agent | {"prompt": "Be $(brief)."}, sandbox)
    prompt = b"Be $(brief).\n\nMake /app/done.\n"
    assert {c.path: c.content for c in made.changes} == {
        "a": prompt,
        "b": prompt,
        "done": b"[secret MY_KEY] x\n",
    }
    assert (*verdict(made), made.cost_usd, made.trajectory) == ("scored", 1, 0.25, None)
    sealed = resolved(agent, tmp_path).sealed
    assert str(tmp_path) not in json.dumps(sealed)
    (tmp_path / "mine" / "run.sh").write_text("true")
    assert resolved(agent, tmp_path).sealed != sealed


def test_a_short_secret_leaves_the_record_readable(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAG", "1")
    made = attempt(write(tmp_path), {"kind": "oracle", "secrets": "FLAG"})
    assert (*verdict(made), json.loads(made.trajectory)["steps"][0]["step_id"]) == ("scored", 1, 1)


def test_a_commands_trajectory_is_kept_with_its_subagents(tmp_path):
    refs = [{"trajectory_path": "child.json"}, {"trajectory_path": "absent.json"}]
    main = ATIF | {
        "steps": [STEP | {"observation": {"results": [{"subagent_trajectory_ref": refs}]}}],
        "final_metrics": {"total_cost_usd": 0.5, "total_prompt_tokens": 3, "total_completion_tokens": 4},
    }
    files = {
        "environment/trajectory.json": json.dumps(main),
        "environment/child.json": json.dumps(ATIF | {"steps": [STEP]}),
    }
    folder = write(tmp_path, files=files)
    made = attempt(folder, sh("cp *.json /logs/agent"))
    kept = trace(made)
    first, second = kept["steps"][0]["observation"]["results"][0]["subagent_trajectory_ref"]
    assert [child["trajectory_id"] for child in kept["subagent_trajectories"]] == [first["trajectory_id"]]
    assert second == refs[1]
    assert (made.cost_usd, made.tokens, made.model, kept["extra"]) == (0.5, 7, "m", {"complete": True})
    assert trace(attempt(folder, sh("cp *.json /logs/agent; false")))["extra"] == {"complete": False}


@pytest.mark.parametrize("text", ["{", "[]", '{"agent": {}, "steps": [1]}'])
def test_what_is_not_atif_is_no_trace(tmp_path, text):
    made = attempt(write(tmp_path), sh(f"echo '{text}' >/logs/agent/trajectory.json"))
    assert (made.status, made.trajectory, made.cost_usd) == ("scored", None, None)
    assert made.notes[0].startswith("There is no trace")


@pytest.mark.parametrize(
    ("agent", "error", "message"),
    [
        (sh(":", secrets="NOT_SET_ANYWHERE"), ResearchError, "NOT_SET_ANYWHERE is not set"),
        (sh(":", files="absent"), UsageError, "no folder"),
        ({"model": "gpt-4o"}, ResearchError, "Set OPENAI_API_KEY"),
        ({"model": "claude-x", "sampling": {"seed": 1}}, UsageError, "cannot honour `seed`"),
        (
            {"model": "m", "base_url": "http://127.0.0.1:1", "allowed_tools": "bash"},
            UsageError,
            "no tool 'bash'",
        ),
        (
            {"model": "m", "base_url": "http://127.0.0.1:1", "max_usd": 0.01},
            UsageError,
            "Not one request fits",
        ),
        ({"kind": "codex", "model": "m", "executable": "bin/absent"}, UsageError, "no executable"),
        ({"kind": "claude-code", "model": "m", "allowed_tools": "WebSearch"}, UsageError, "policy forbids"),
    ],
)
def test_an_agent_that_cannot_run_says_why(agent, error, message):
    with pytest.raises(error, match=message):
        resolved(agent)


@either
def test_our_runtime_works_through_tools_under_the_policy(tmp_path, sandbox, fake_model):
    fake_model.queue(shell("git log; touch bad"), shell("touch done; echo made"), "Done.")
    agent = ours(fake_model, sampling={"temperature": 0.5}, allowed_tools="shell_exec")
    made = attempt(write(tmp_path), agent, sandbox, prices=PRICES, policy={"forbid": "git log"})
    assert (*verdict(made), made.tokens, made.model) == ("scored", 1, 45, "tiny")
    assert made.cost_usd == pytest.approx(3 * 20e-6)
    assert [change.path for change in made.changes] == ["done"]
    assert len(made.blocked) == 1
    assert "git log" in made.blocked[0]
    sent, sealed = fake_model.requests[-1].body, resolved(agent, prices=PRICES).sealed
    assert (sent["temperature"], sent["tools"]) == (0.5, sealed["tools"])
    assert sent["messages"][0]["content"] == sealed["system"]
    assert "policy forbids" in sent["messages"][3]["content"]
    results = [step["observation"]["results"][0] for step in trace(made)["steps"][2:4]]
    assert results[0]["extra"]["blocked"]
    assert "made" in results[1]["content"]


@either
def test_our_runtime_goes_on_after_a_command_times_out(tmp_path, sandbox, fake_model, monkeypatch):
    monkeypatch.setattr("research.bench.runner.runtime.COMMAND_SECONDS", 1)
    fake_model.queue(shell(": >first; sleep 99"), shell(": <first && : >done"), "Done.")
    made = attempt(write(tmp_path), ours(fake_model), sandbox, prices=PRICES)
    assert verdict(made) == ("scored", 1)
    assert "time limit of 1 s" in fake_model.requests[1].body["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("replies", "settings", "status", "requests"),
    [
        ([fake.status(500)] * 2, {}, "transport-error", 2),
        ([fake.status(401)], {}, "transport-error", 1),
        ([shell(":"), fake.status(400, "The prompt is too long.")], {}, "agent-error", 2),
        ([fake.empty()] * 2, {}, "agent-error", 2),
        ([shell(":")], {"max_turns": 1}, "agent-error", 1),
        (
            [fake.calls(("shell_exec", {"command": ":"}), usage=(12_000, 4_000))],
            {"max_usd": 0.025},
            "agent-error",
            1,
        ),
    ],
)
def test_whose_fault_it_is_when_our_runtime_fails(tmp_path, fake_model, replies, settings, status, requests):
    fake_model.queue(*replies)
    made = attempt(write(tmp_path), ours(fake_model, **settings), prices=PRICES)
    assert (made.status, len(fake_model.requests)) == (status, requests)
    assert made.cost_usd <= settings.get("max_usd", 1)
    assert trace(made)["extra"]["complete"] == (status == "agent-error")


def test_our_runtime_keeps_the_tasks_time(tmp_path, fake_model):
    fake_model.script = lambda body: shell("sleep 99")
    made = attempt(write(tmp_path, "[agent]\ntimeout_sec = 0.5"), ours(fake_model), prices=PRICES)
    assert (*verdict(made), trace(made)["extra"]) == ("agent-timeout", 0, {"complete": False})


@either
@pytest.mark.parametrize("kind", ["claude-code", "codex"])
def test_a_coding_agent_keeps_its_key_from_the_verifier_and_the_record(tmp_path, sandbox, kind, stand_ins):
    stand_ins.install(kind, 'echo "$ANTHROPIC_API_KEY$OPENAI_API_KEY" >done; echo "$@" >arguments')
    folder = write(tmp_path / "task", test=f'[ -z "$ANTHROPIC_API_KEY$OPENAI_API_KEY" ] && {CHECK}')
    made = attempt(
        folder, {"kind": kind, "model": "tiny"}, sandbox, prices=PRICES, policy={"forbid": "git log"}
    )
    written = {change.path: change.content for change in made.changes}
    assert verdict(made) == ("scored", 1)
    assert written["done"].startswith(b"[secret ")
    assert (b"Bash(git log *)" in written["arguments"]) == (kind == "claude-code")
    assert made.cost_usd > 0
    assert trace(made)["extra"]["complete"]


def test_claudes_subagents_are_embedded_or_shown_to_be_missing(tmp_path, stand_ins):
    start, end = streams.claude_call("a", "Task", {"prompt": "Look."}, "Seen.")
    events = [
        start,
        *streams.claude_call("b", "Bash", {"command": "ls"}, "", parent="a"),
        end,
        *streams.claude_call("c", "Task", {"prompt": "Again."}, "Unseen."),
        *streams.claude_call("d", "Bash", {"command": "npm install x"}, "Denied.", is_error=True),
        *streams.claude_call("e", "Bash", {"command": "pwd"}, "", parent="unknown"),
        streams.claude_result(permission_denials=[{"tool_use_id": "d"}]),
    ]
    stand_ins.install("claude-code", "exit", events=events)
    made = attempt(write(tmp_path / "task"), {"kind": "claude-code", "model": "tiny"})
    kept = trace(made)
    traced, untraced = (
        step["observation"]["results"][0]["subagent_trajectory_ref"][0]["trajectory_id"]
        for step in kept["steps"][1:3]
    )
    children = {child["trajectory_id"]: child for child in kept["subagent_trajectories"]}
    assert children.pop(traced)["steps"][0]["tool_calls"][0]["arguments"] == {"command": "ls"}
    assert untraced not in children
    assert [child["extra"] for child in children.values()] == [{"complete": False}]
    assert made.blocked == ("Bash: npm install x",)
