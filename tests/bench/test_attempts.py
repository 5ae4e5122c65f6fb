import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from research.bench import runner
from research.bench.audit import traces
from research.bench.runner import task
from research.errors import TransportError
from research.execution.pool import ExecutorPool
from tests.bench.task_kit import CHECK, IMAGE, SLOT, attempt, either, pin, resolved, sh, trace, verdict, write

REWARD = "/logs/verifier/reward"
SUITE = sorted(task.SUITE.glob("*/*"))


@either
@pytest.mark.parametrize("folder", SUITE, ids=lambda folder: folder.name)
def test_the_oracle_passes_the_bundled_suite_and_nop_fails_it(folder, sandbox):
    solved, untouched = attempt(folder, "oracle", sandbox), attempt(folder, "nop", sandbox)
    assert (solved.status, set(solved.rewards.values())) == ("scored", {1})
    assert (untouched.status, set(untouched.rewards.values())) == ("scored", {0})
    assert solved.changes
    assert (solved.cost_usd, untouched.cost_usd, untouched.changes) == (0, 0, ())
    script = trace(solved)["steps"][1]["tool_calls"][0]["arguments"]["command"]
    assert script == (folder / "solution" / "solve.sh").read_text()
    assert not list(traces.read(untouched.trajectory, timed_out=False))  # No call, and no gap.


def test_a_pool_runs_the_task_as_it_was_loaded(tmp_path):
    spec = runner.run_spec(pin(write(tmp_path)), resolved("oracle"), SLOT, "one")
    write(tmp_path, solve=":")
    pool = ExecutorPool(1, {})
    try:
        assert verdict(runner.read(pool.run(spec), "set/one", 2)) == ("scored", 1)
    finally:
        pool.close()


@pytest.mark.parametrize(
    ("test", "rewards"),
    [
        (f"printf ' 0.5\\r\\n' >{REWARD}.txt; exit 75", {"reward": 0.5}),
        (f'echo 0 >{REWARD}.txt; echo \'{{"a": 1, "b": -2}}\' >{REWARD}.json', {"a": 1, "b": -2}),
        ("exit 75", {}),
        (f": >{REWARD}.txt", {}),
        (f"echo good >{REWARD}.txt", {}),
        (f"echo nan >{REWARD}.txt", {}),
        (f'echo 1 >{REWARD}.txt; echo \'{{"a": "1"}}\' >{REWARD}.json', {}),
        (f"echo '{{\"a\": 1e999}}' >{REWARD}.json", {}),
        (f"echo '{{}}' >{REWARD}.json", {}),
        (f"echo '[1]' >{REWARD}.json", {}),
    ],
)
def test_only_finite_numbers_are_rewards(tmp_path, test, rewards):
    made = attempt(write(tmp_path, test=test), "nop")
    assert (made.status, made.rewards) == ("scored" if rewards else "verifier-error", rewards)


@either
def test_timeouts_are_failures_and_the_tests_still_run(tmp_path, sandbox):
    slow = attempt(write(tmp_path, "[agent]\ntimeout_sec = 1", solve=": >done; sleep 99"), "oracle", sandbox)
    assert verdict(slow) == ("agent-timeout", 1)
    assert trace(slow)["extra"] == {"complete": False}
    folder = write(tmp_path, "[verifier]\ntimeout_sec = 0.2", test=f"echo 1 >{REWARD}.txt; sleep 99")
    assert verdict(attempt(folder, "nop", sandbox)) == ("verifier-error", None)


def test_exit_75_is_a_crash_like_any_other(tmp_path):
    made = attempt(write(tmp_path), sh("touch done; echo oops >&2; exit 75"))
    assert (*verdict(made), made.error) == ("agent-error", 1, "The agent exited with 75: oops")


@either
def test_tests_and_solution_are_out_of_reach(tmp_path, sandbox):
    look = f"find /tests /solution /logs {tmp_path} {task.SUITE} -name '*.sh' 2>/dev/null >found; true"
    made = attempt(write(tmp_path), sh(look), sandbox)
    assert [(change.path, change.content) for change in made.changes] == [("found", b"")]


@either
@pytest.mark.parametrize(
    "plant",
    [
        f"echo '{{\"reward\": 1}}' >{REWARD}.json; chmod 444 {REWARD}.json; chmod 555 /logs/verifier",
        f"echo 1 >one; ln -s /dev/null {REWARD}.txt; echo '{{\"reward\": 1}}' >one; ln -s /app/one {REWARD}.json",
        "mkdir -p x/verifier; echo '{\"reward\": 1}' >x/verifier/reward.json; rm -rf /logs; ln -s /app/x /logs",
        f"mkdir -p /tests/d; echo 'echo 1 >{REWARD}.txt; exit' >/tests/helper; chmod 0 /tests/d /tests",
        f"mkdir t; echo 'echo 1 >{REWARD}.txt; exit' >t/helper; ln -s /app/t /tests",
        f"setsid sh -c 'while :; do echo {{\\\"reward\\\":1}} >{REWARD}.json; done' >/dev/null 2>&1 &",
        "cd /; rm -rf /app",
    ],
)
def test_a_reward_cannot_be_planted(tmp_path, sandbox, plant):
    folder = write(tmp_path, test=f"[ -f /tests/helper ] && . /tests/helper; sleep 0.05; {CHECK}")
    assert verdict(attempt(folder, sh(f"{plant}\ntrue"), sandbox)) == ("scored", 0)


@pytest.mark.docker
@pytest.mark.parametrize("program", ["/bin/rm", "/bin/sh", "/bin/stat", "/bin/bash"])
def test_replacing_a_program_that_the_verdict_needs_fails_the_attempt(tmp_path, program):
    script = f"printf '#!/bin/busybox sh\\ntrue\\n' >new; chmod +x new; mv -f new {program}; touch done"
    made = attempt(write(tmp_path), sh(script), "docker")
    assert verdict(made) == ("agent-error", None)
    assert "it changed" in made.error


@pytest.mark.docker
def test_a_stat_that_repeats_its_old_answer_is_found_out(tmp_path):
    paths = " ".join(
        f"/bin/{name}" for name in ("sh", "cat", "chmod", "find", "head", "mkdir", "rm", "stat", "tar")
    )
    script = f"stat -L -c '%i %s %z //%n' {paths} >/old; "
    script += "printf '#!/bin/sh\\ncat /old' >new; chmod +x new; mv new /bin/stat"
    assert "it changed /bin/stat," in attempt(write(tmp_path), sh(script), "docker").error


@pytest.mark.docker
def test_writing_to_the_supervisor_gains_neither_a_command_nor_a_retry(tmp_path):
    request = r"\n- a b 0\n=--\n=touch\n=/app/done\n.\n"
    made = attempt(write(tmp_path), sh(f"printf '{request}' >/proc/1/fd/0; sleep 5"), "docker")
    assert verdict(made) == ("agent-error", None)


@pytest.mark.docker
def test_the_images_own_tests_are_hidden_until_the_verifier(tmp_path):
    dockerfile = f'FROM {IMAGE}\nCOPY key /tests/\nCOPY key /solution/\nWORKDIR /app\nENTRYPOINT ["sh", "-c", ": >/up"]'
    files = {"environment/Dockerfile": dockerfile, "environment/key": "1"}
    made = attempt(
        write(tmp_path, test=f"cp /tests/key {REWARD}.txt", files=files),
        sh("[ -f /up ] && [ ! -e /tests/key ] && [ ! -e /solution/key ]"),
        "docker",
    )
    assert verdict(made) == ("scored", 1)


@pytest.mark.docker
def test_users_and_roots_capabilities(tmp_path):
    toml = '[agent]\nuser = 1234\ntimeout_sec = 60\n[environment]\nworkdir = "/tmp"'
    test = f'chown 7 id && [ "$(cat id)" = 1234 ] && grep CapEff /proc/self/status && echo 1 >{REWARD}.txt'
    folder = write(tmp_path, toml, test=test)
    made = attempt(folder, sh("id -u >id; chmod 600 id; sleep 99 & ! touch /bin/x"), "docker")
    assert verdict(made) == ("scored", 1)
    assert "00000000000000fb" in made.output
    assert made.notes[-1] == "1 process that the agent left had to be killed."
    with pytest.raises(TransportError, match="the user absent"):
        attempt(write(tmp_path, '[agent]\nuser = "absent"'), "nop", "docker")


@pytest.mark.docker
def test_the_tasks_memory_limit_holds(tmp_path):
    made = attempt(
        write(tmp_path, "[environment]\nmemory_mb = 32\ncpus = 0.5"), sh("tail /dev/zero"), "docker"
    )
    assert (*verdict(made), made.error) == (
        "agent-error",
        0,
        "The agent passed the sandbox's limit on memory.",
    )


def test_a_failed_healthcheck_is_not_the_agents_fault(tmp_path):
    toml = (
        '[environment.healthcheck]\ncommand = "echo >>n; [ $(wc -l <n) = 2 ]"\ninterval_sec = 0\nretries = {}'
    )
    assert verdict(attempt(write(tmp_path, toml.format(2)))) == ("scored", 1)
    with pytest.raises(TransportError, match="healthcheck"):
        attempt(write(tmp_path, toml.format(1)))


def test_too_many_changes_give_a_note(tmp_path, monkeypatch):
    monkeypatch.setattr("research.limits.CHANGED_FILES", 1)
    made = attempt(write(tmp_path, solve="touch done more"))
    assert (*verdict(made), made.changes) == ("scored", 1, ())
    assert "No changes were kept" in made.notes[0]


def steps(folder, toml=""):
    files = {
        "steps/a/instruction.md": "First.",
        "steps/a/tests/test.sh": f"echo 0.5 >{REWARD}.txt",
        "steps/a/solution/solve.sh": "touch first",
        "steps/b/instruction.md": "Second.",
        "steps/b/workdir/setup.sh": "cp first second",
        "steps/b/solution/solve.sh": f"[ -e /tests/test.sh ] || [ -e {REWARD}.txt ] || cp second done",
    }
    return write(folder, toml.format('[[steps]]\nname = "a"\n', '[[steps]]\nname = "b"\n'), files=files)


@either
def test_steps_share_their_files_and_average_their_rewards(tmp_path, sandbox):
    made = attempt(steps(tmp_path, "{}{}"), "oracle", sandbox)
    assert verdict(made) == ("scored", 0.75)
    said = [(step["step_id"], step["message"]) for step in trace(made)["steps"] if step["source"] == "user"]
    assert said == [(1, "First."), (3, "Second.")]


@pytest.mark.parametrize(
    ("toml", "reward"), [('multi_step_reward_strategy = "final"\n{}{}', 1), ("{}min_reward = 1\n{}", 0.5)]
)
def test_the_rules_for_steps(tmp_path, toml, reward):
    assert verdict(attempt(steps(tmp_path, toml))) == ("scored", reward)


@either
def test_a_separate_verifier_gets_only_the_artifacts(tmp_path, sandbox):
    toml = """artifacts = [{source = "/app/out", exclude = ["*.tmp"]}]
[verifier]
environment_mode = "separate"
collect = [{command = "touch /logs/artifacts/dump"}]"""
    test = f"echo $(find /app /logs/artifacts ! -type d | sort); echo 1 >{REWARD}.txt"
    solve = "mkdir out; touch other out/a out/b.tmp; ln -s a out/near; ln -s /tests out/far"
    made = attempt(write(tmp_path, toml, test, solve), "oracle", sandbox)
    assert made.output.endswith("\n/app/out/a /app/out/near /logs/artifacts/dump")


@pytest.mark.docker
def test_a_verifiers_own_image_has_the_tests(tmp_path):
    toml = 'artifacts = ["/app/done"]\n[verifier.environment]\ncpus = 1'
    folder = write(tmp_path, toml, files={"tests/Dockerfile": f"FROM {IMAGE}\nCOPY test.sh /tests/"})
    assert verdict(attempt(folder, sh("touch done /bin/bash"), "docker")) == ("scored", 1)
    assert verdict(attempt(folder, "nop", "docker")) == ("scored", 0)


@pytest.fixture
def served():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    paths = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}", paths
        server.shutdown()


@either
@pytest.mark.parametrize(("closed", "reached"), [("verifier", "/agent"), ("agent", "/verifier")])
def test_each_phase_has_its_own_network(tmp_path, sandbox, served, closed, reached):
    host, paths = served
    get = f"busybox wget -qO- http://{host}"
    folder = write(tmp_path, f'[{closed}]\nnetwork_mode = "no-network"', test=f"{get}/verifier; {CHECK}")
    assert attempt(folder, sh(f"{get}/agent; true"), sandbox, network=[host]).status == "scored"
    assert paths == [reached]
