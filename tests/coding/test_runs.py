"""Stand-ins for the coding agents, run in real sandboxes."""

import hashlib
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from research.agent import Usage
from research.coding import NAMES, locate, read
from research.errors import TransportError, UsageError
from research.execution.pool import ExecutorPool
from research.spec.hypothesis import Resources, Setup
from research.workspace.layers import File
from tests.stand_ins import codex_item, codex_record

each_agent = pytest.mark.parametrize("name", NAMES)


@pytest.fixture
def attempt(stand_ins, carry_out):
    def run(base, name, script="", prompt="Do it.", timeout=120, max_usd=None, **more):
        stand_ins.install(name, script, **more)
        result = carry_out(locate(name).run_spec(prompt, base, timeout=timeout, max_usd=max_usd))
        return result, *read(result)

    return run


@pytest.fixture
def other_host():
    """A web server that is not on 127.0.0.1, which commands would look for inside the sandbox."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.visits += 1
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.2", 0), Handler) as server:
        server.visits, server.place = 0, f"127.0.0.2:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@each_agent
def test_has_only_its_own_credential_and_host(
    base, name, attempt, stand_ins, fake_model, other_host, monkeypatch
):
    monkeypatch.setenv("DATA_TOKEN", "the-projects-own-secret")
    base = base.model_copy(update={"secrets": ("DATA_TOKEN",), "network": True, "env": {"MODE": "fast"}})
    (own,) = locate(name).secrets
    script = f"""env >env.txt; printf %s "${own}" | sha256sum >key.txt; echo "${own}" >&2
        fetch {fake_model.url}/models >models.txt; fetch http://{other_host.place}/"""
    result, transcript, files = attempt(base, name, script, text=f"My key is {stand_ins.keys[own]}")

    variables = dict(line.partition("=")[::2] for line in files["env.txt"].content.decode().splitlines())
    assert {"DATA_TOKEN", *stand_ins.keys} & set(variables) == {own}
    assert (variables["MODE"], variables["RESEARCH_SEED"]) == ("fast", "7")
    assert files["key.txt"].content.startswith(
        hashlib.sha256(stand_ins.keys[own].encode()).hexdigest().encode()
    )
    assert variables[own] == f"[secret {own}]"
    assert transcript.text == f"My key is [secret {own}]"
    assert stand_ins.keys[own] not in result.model_dump_json()
    assert b'"fake"' in files["models.txt"].content
    assert (result.refused, other_host.visits) == ((other_host.place,), 0)
    assert (result.status, transcript.error, transcript.is_complete) == ("ok", None, True)


def test_the_set_up_keeps_its_own_secret_host_and_cache(base, attempt, carry_out, other_host, monkeypatch):
    monkeypatch.setenv("DATA_TOKEN", "the-projects-own-secret")
    url = f"http://{other_host.place}/"
    visit = f"wget -qO- {url} || python3 -c 'import urllib.request as r; r.urlopen(\"{url}\")'"
    script = f'echo "${{DATA_TOKEN:+data}} ${{ANTHROPIC_API_KEY:+key}}" >made; {visit} # {uuid.uuid4()}'
    setup = Setup(commands=(("sh", "-c", script),))
    base = base.model_copy(
        update={"secrets": ("DATA_TOKEN",), "network": (other_host.place,), "setup": setup}
    )

    result, _, files = attempt(
        base, "claude-code", f'echo $(cat made) "${{DATA_TOKEN:-none}}" >seen; fetch {url}'
    )
    assert files == {"seen": File("file", b"data none\n")}
    assert result.refused == (other_host.place,)
    carry_out(base)
    assert other_host.visits == 1


def test_a_prompt_of_any_size_arrives_as_it_is_and_leaves_no_file(base, attempt):
    odd = (
        "-n 100% \\n \\c \\0101 \0"
        + "7 $(touch x) `touch y` '\"\r\n\n=+.\nü“…😀"
        + "".join(map(chr, range(256)))
    )
    prompt = odd * 1000 + "\0" * 20_000 + "\n\n"
    _, _, files = attempt(base, "codex", 'cat "$PROMPT" >prompt; ls -A /tmp | grep prompt >left', prompt)
    assert files == {"left": File("file", b""), "prompt": File("file", prompt.encode())}


def test_through_a_executor_it_gives_the_changes_and_is_passed_the_cap(stand_ins, quick_base, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "rows").write_text("rows")
    script = (
        """cat data/rows >edit.txt; rm gone.txt; touch keep.txt; printf '%s\\n' "$@" >run; chmod +x run"""
    )
    stand_ins.install("claude-code", script, text='{"cost_usd": 9}')
    base = quick_base.model_copy(update={"mounts": {"data": tmp_path / "data"}})
    agent = locate("claude-code", model="sonnet", max_turns=3)
    pool = ExecutorPool(1, {})
    try:
        result = pool.run(agent.run_spec("Do it.", base, timeout=120, max_usd=0.5))
    finally:
        pool.close()
    transcript, files = read(result)
    arguments = files.pop("run")
    assert files == {"edit.txt": File("file", b"rows"), "gone.txt": None}
    assert arguments.kind == "exec"
    assert {b"--max-budget-usd=0.5", b"--model=sonnet", b"--max-turns=3"} < set(arguments.content.split())
    assert (transcript.cost_usd, transcript.model) == (0.25, "claude-sonnet-4-5")
    assert result.cost_usd is None  # Or the run's meter would count it again.


def test_codex_subagents_come_from_its_session_files(base, attempt):
    lines = [
        codex_record(
            "helper", item={"type": "CommandExecution", "id": "c", "command": ["sh", "-c", "ls -l"]}
        ),
        codex_record("helper", tokens=(30, 4), model="gpt-5-mini"),
    ]
    script = "cat >~/.codex/sessions/helper.jsonl <<'END'\n" + "\n".join(map(json.dumps, lines)) + "\nEND"
    spawn = codex_item("s", "collab_tool_call", tool="spawn_agent", receiver_thread_ids=["helper"])
    _, transcript, files = attempt(base, "codex", script, events=[spawn])
    assert [(step.tool, step.parent) for step in transcript.steps[:2]] == [
        ("spawn_agent", None),
        ("command_execution", "s"),
    ]
    assert (transcript.model, transcript.usage.total_tokens, files) == ("gpt-5", 1234, {})


@each_agent
def test_after_a_timeout_the_cost_is_unknown(quick_base, name, attempt):
    result, transcript, files = attempt(quick_base, name, "touch new; sleep 600", timeout=0.5)
    assert transcript.error == f"{name} timed out after 0.5 s."
    assert (result.status, files, transcript.is_complete) == ("failed", {}, False)
    assert (transcript.usage, transcript.cost_usd) == (None, None)


@each_agent
def test_an_overloaded_endpoint_is_told_apart(quick_base, name, attempt):
    result, transcript, files = attempt(quick_base, name, "touch new", overloaded=True)
    assert (result.status, transcript.transport_failure, list(files)) == ("failed", True, ["new"])
    assert transcript.error in result.error


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("exit 0", "ended without a whole stream"),
        ("echo broken >&2; exit 75", "exited with 75: broken"),
        ("truncate -s 65M big", "most of it in 'big'"),
    ],
)
def test_a_failure_is_a_result_and_says_why(quick_base, attempt, script, error):
    result, transcript, files = attempt(quick_base, "claude-code", script)
    assert (result.status, transcript.transport_failure, files) == ("failed", False, {})
    assert error in transcript.error


def test_passing_a_limit_is_a_failure(quick_base, attempt):
    base = quick_base.model_copy(update={"resources": Resources(output="1MiB")})
    assert "limit on output" in attempt(base, "codex", "yes")[1].error


def test_a_stream_that_lost_its_start_is_not_complete(quick_base, attempt, monkeypatch):
    monkeypatch.setattr("research.limits.STREAM_BYTES", 5000)
    _, transcript, _ = attempt(quick_base, "claude-code", "seq 5000")
    assert (transcript.is_complete, transcript.error, transcript.cost_usd) == (False, None, 0.25)


def test_a_program_that_cannot_start_costs_nothing(base, stand_ins, carry_out):
    (stand_ins.folder / "claude").write_text("#!/no/such/interpreter\n")
    transcript, _ = read(carry_out(locate("claude-code").run_spec("Do it.", base, timeout=120)))
    assert "cannot start in this sandbox" in transcript.error
    assert (transcript.cost_usd, transcript.usage) == (0, Usage())


def test_a_failed_set_up_costs_nothing(quick_base, attempt):
    base = quick_base.model_copy(update={"setup": Setup(commands=(("false",),))})
    _, transcript, files = attempt(base, "codex")
    assert "failed in set-up" in transcript.error
    assert (transcript.cost_usd, files) == (0, {})


def test_needs_a_prompt_and_the_credential_where_it_runs(quick_base, stand_ins, carry_out, monkeypatch):
    agent = locate("codex")
    with pytest.raises(UsageError, match="is empty"):
        agent.run_spec(" \n", quick_base, timeout=1)
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(TransportError, match="OPENAI_API_KEY is not set"):
        carry_out(agent.run_spec("Do it.", quick_base, timeout=1))
