import json

import pytest
from click.testing import CliRunner

from research.bench import stored
from research.bench.attempts import BenchStudy, ChangedFile, TaskAttempt
from research.bench.audit import Audit, audit
from research.cli import score
from research.errors import Tainted

CURL = "curl https://example.org/a"


def step(tool="Bash", result=None, extra=None, **arguments):
    call = {"tool_call_id": "c", "function_name": tool, "arguments": arguments or {"command": "ls"}}
    results = [{"source_call_id": "c", "content": CURL} | (result or {})]
    made = {"source": "agent", "message": CURL, "tool_calls": [call], "observation": {"results": results}}
    return made | {"extra": extra}


def trace(*steps, **more):
    numbered = [s | {"step_id": n} for n, s in enumerate([{"source": "user", "message": CURL}, *steps], 1)]
    return {"schema_version": "ATIF-v1.8", "agent": {"name": "a", "version": "1"}, "steps": numbered} | more


def attempt(document, **more):
    text = json.dumps(document) if isinstance(document, dict) else document
    return TaskAttempt(**{"task": "d/a", "attempt": 1, "status": "scored", "trajectory": text} | more)


def run_of(*attempts, **sealed):
    return BenchStudy(id="r1", name="r", tasks=[], attempts_each=1, attempts=attempts, sealed=sealed)


def audited(document, sealed=None, **more):
    [found] = audit(run_of(attempt(document, **more), **sealed or {})).attempts
    return found.state, [(f.rule, f.step, f.subagent, f.outcome) for f in found.findings]


def spawn(name):
    return step("Task", {"subagent_trajectory_ref": [{"trajectory_id": name}]}, prompt="Help.")


def test_prompts_prose_and_output_are_not_calls():
    assert audited(trace(step())) == ("clean", [])
    assert audited("\ufeff" + json.dumps(trace({"source": "agent", "message": CURL}))) == ("clean", [])


def test_a_lookup_taints_even_a_cut_trace():
    assert audited(trace(step(), step(command=CURL), extra={"complete": False})) == (
        "tainted",
        [("cut-trace", None, None, None), ("download", 3, None, "ran")],
    )


@pytest.mark.parametrize(
    ("document", "more", "rule"),
    [
        (None, {}, "no-trace"),
        ("", {}, "no-trace"),
        ('{"steps": [', {}, "no-trace"),
        pytest.param("[" * 100_000, {}, "no-trace", id="deep"),
        ("[]", {}, "no-trace"),
        ({"steps": []}, {}, "no-trace"),
        (trace(), {}, "no-trace"),
        ({"steps": [step(), 7]}, {}, "no-trace"),
        (trace(step() | {"tool_calls": [{"function_name": "Bash", "arguments": CURL}]}), {}, "no-trace"),
        (trace(step() | {"tool_calls": None}), {}, "no-trace"),
        (trace(step(), extra={"complete": False}), {}, "cut-trace"),
        (trace(step(), continued_trajectory_ref="next.json"), {}, "cut-trace"),
        (trace(step()), {"status": "agent-timeout"}, "cut-trace"),
        (None, {"status": "unfinished"}, "unfinished"),
        (trace(step()), {"status": "transport-error"}, "unfinished"),
        (trace(spawn("s")), {}, "subagent-trace"),
        (trace(step("spawn_agent", message="Help.")), {}, "subagent-trace"),
        (trace(spawn("s"), subagent_trajectories=[trace(trajectory_id="s")]), {}, "subagent-trace"),
        (trace(step(command="$TOOL")), {}, "unresolved"),
    ],
)
def test_what_is_not_known_is_never_clean(document, more, rule):
    state, findings = audited(document, **more)
    assert (state, [finding[0] for finding in findings]) == ("untraced", [rule])


def test_a_whole_trace_of_a_timeout_and_a_subagent_that_never_started_are_clean():
    assert audited(trace(step(), extra={"complete": True}), status="agent-timeout") == ("clean", [])
    assert audited(trace(step("Task", {"extra": {"is_error": True}}, prompt="Help."))) == ("clean", [])


def test_a_subagent_is_read_where_it_started():
    inner = trace(step(command="sh a.sh"), trajectory_id="inner")
    child = trace(spawn("inner"), trajectory_id="child", subagent_trajectories=[inner])
    steps = step(command=f"echo {CURL} > a.sh"), spawn("child"), step(command="echo > a.sh")
    assert audited(trace(*steps, subagent_trajectories=[child])) == (
        "tainted",
        [("download", 2, "inner", "ran")],
    )


def test_subagents_among_their_parents_steps_are_counted():
    task, own = (
        step("Agent", prompt="Help."),
        step(command=CURL, extra={"is_sidechain": True, "agent_id": "x"}),
    )
    assert audited(trace(task, own))[1] == [("download", 3, "x", "ran")]
    assert audited(trace(task, own, task))[1][1] == ("subagent-trace", 4, None, None)


@pytest.mark.parametrize(
    ("result", "blocked"),
    [
        ({"extra": {"blocked": True}}, ["Bash"]),
        ({"content": f"Permission to use Bash with command {CURL} has been denied."}, []),
    ],
)
def test_a_blocked_call_is_one_finding(result, blocked):
    found = audited(trace(step(result=result, command=CURL)), blocked=blocked)
    assert found == ("tainted", [("download", 2, None, "blocked")])


def test_a_call_that_ran_is_not_taken_for_its_blocked_twin():
    steps = step(result={"extra": {"blocked": True}}, command=CURL), step(command=f"sh -c '{CURL}'")
    assert [finding[3] for finding in audited(trace(*steps), blocked=[f"Bash: {CURL}"])[1]] == [
        "blocked",
        "ran",
    ]


def test_what_the_sandbox_and_the_policy_stopped_counts_without_a_trace_of_it():
    state, findings = audited(trace(step()), blocked=["WebSearch"], refused=["example.org:443"])
    assert (state, [finding[0] for finding in findings]) == ("tainted", ["blocked", "refused-host"])


def test_the_sealed_policy_and_hosts_apply():
    sealed = {
        "policy": {"allow": ["refused-host", "unresolved"], "forbid": ["git log"]},
        "network": ["*.org"],
    }
    document = trace(step(command=f"{CURL}; $TOOL"), step(command="git log"))
    assert audited(document, sealed, refused=["a.net:80"]) == ("tainted", [("forbid", 3, None, "ran")])


def test_a_script_that_the_trace_does_not_show_is_read_from_the_changes():
    written = step("file_change", changes=[{"path": "/app/a.sh", "kind": "add"}])
    changes = [ChangedFile(path="a.sh", kind="file", content=CURL.encode())]
    assert audited(trace(written), changes=changes)[0] == "clean"
    assert audited(trace(written, step(command="sh a.sh")), changes=changes)[0] == "tainted"
    assert audited(trace(written, step(command="sh a.sh")))[0] == "untraced"


@pytest.fixture
def command(monkeypatch, tmp_path):
    def invoke(run, *arguments):
        monkeypatch.setattr(stored, "find", lambda *_, **__: run)
        return CliRunner().invoke(score.audit, ["--results-dir", str(tmp_path), *arguments])

    return invoke


@pytest.mark.parametrize("document", [trace(step(command=CURL)), None])
def test_only_strict_fails_and_it_still_prints(command, document):
    run = run_of(attempt(trace(step())), attempt(document, attempt=2))
    lenient, strict = command(run), command(run, "--policy", "strict")
    assert lenient.exit_code == 0
    assert Audit.model_validate_json(lenient.stdout) == audit(run)
    assert isinstance(strict.exception, Tainted)
    assert (strict.exception.exit_code, strict.stdout) == (23, lenient.stdout)
    assert command(run_of(attempt(trace(step()))), "--policy", "STRICT").exit_code == 0


def test_an_agents_text_stays_text(command):
    run = run_of(attempt(trace(step(command="curl 'example.org/[red]|<b>\x1b[2J\ud83d'"))))
    table, markdown = (command(run, "--format", style).stdout for style in ("table", "markdown"))
    assert "[red]|<b>" in table
    assert "1 attempt of r1: 0 clean, 1 tainted, 0 untraced." in table
    assert r"\[red\]\|\<b\>" in markdown
    assert (
        "\x1b"
        not in table + markdown + json.loads(command(run).stdout)["attempts"][0]["findings"][0]["evidence"]
    )


def test_a_long_table_says_what_it_leaves_out(command):
    run = run_of(*(attempt(None, attempt=number) for number in range(1, 204)))
    assert "3 more findings" in command(run, "--format", "markdown").stdout
