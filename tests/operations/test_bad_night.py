"""Whatever stops a sweep, nothing measured is lost, no sandbox stays, and the same command goes on."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter

import docker
import psutil
import pyarrow.parquet as pq
import pytest

from research import ResearchError, flows, freeze, server
from tests.infer.kit import SYSTEM


def slow(pause):
    return f'sleep {pause}; echo "{{\\"score\\": ${{SCORE:-100}}}}"'


@pytest.fixture
def under_way(lab, wait_until, sleeping):
    """Starts a sweep of one winner, and gives its process once it has stored runs and is in another."""
    processes = []
    pause = f"0.4{os.getpid()}{random.randrange(1000)}"

    def start(*arguments, **env):
        lab.write(lab.entry("idea", 150, script=slow(pause)))
        processes.append(lab.start("sweep", "--reps", "8", *arguments, **env))
        wait_until(lambda: lab.results.run_ids() and len(lab.reps()) >= 4)
        wait_until(lambda: sleeping(pause))
        return processes[-1]

    start.sleepers = lambda: sleeping(pause)
    yield start
    for process in processes:
        process.kill()
        process.communicate()


def finish(process):
    stdout, stderr = process.communicate(timeout=200)
    assert "Traceback" not in stderr, stderr
    return stdout, stderr


def assert_resumes(lab, **options):
    kept = len(lab.reps())
    verdict = lab.run(reps=8, **options)["idea"]
    assert (verdict.verdict, verdict.provenance.attempt, verdict.n_reps) == ("winner", 1, 8)
    assert len(verdict.provenance.measured_in) == 2
    assert kept + len(lab.reps()) <= 2 * 8 + 1


def state_in_the_ui(lab, api):
    return api.flow_run(lab.results.manifest(lab.results.run_ids()[0]).flow_run_id)["state"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal(lab, either_sandbox, under_way, wait_until, api, how):
    process = under_way()
    os.killpg(process.pid, how)
    finish(process)
    assert process.returncode != 0
    wait_until(lambda: not under_way.sleepers())
    assert_resumes(lab)
    assert lab.results.manifest(lab.results.run_ids()[0]).state == "interrupted"
    assert state_in_the_ui(lab, api)["type"] == "CRASHED"


@pytest.mark.parametrize("how", ["ctrl-c", "cancel", "kill"])
def test_a_long_run_ends_with_its_sweep(lab, either_sandbox, wait_until, sleeping, api, how):
    pause = f"9{os.getpid()}"
    lab.write(lab.entry("one", script=f"sleep {pause}"), lab.entry("two", script=f"sleep {pause}"))
    with lab.start("sweep", "--jobs", "2") as process:
        wait_until(lambda: len(sleeping(pause)) == 2)
        if how == "cancel":
            api.post(
                f"flow_runs/{lab.results.manifest().flow_run_id}/set_state", state={"type": "CANCELLING"}
            )
        else:
            os.killpg(process.pid, signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
        wait_until(lambda: not sleeping(pause), seconds=30)
        stderr = finish(process)[1]
    if how == "cancel":
        assert (process.returncode, state_in_the_ui(lab, api)["type"]) == (130, "CANCELLED")
        assert "Cancelled in Prefect" in stderr


def test_thirty_kills_change_nothing(lab, wait_until, sleeping, tmp_path):
    """The noise follows from the seed, so a sweep that gets no extra chances ends as an undisturbed one does."""
    pause = f"0.01{os.getpid()}"
    noise = "$(echo $RESEARCH_SEED $NAME | cksum | cut -c2-3 | sed s/^0//)"
    script = f'sleep {pause}; echo "{{\\"score\\": $((${{SCORE:-100}} + {noise}))}}"'
    lab.write(
        *(lab.entry(f"idle-{i}", script=script) for i in range(20)), lab.entry("better", 400, script=script)
    )
    options = ("--seed", "5", "--reps", "90")
    undisturbed = json.loads(lab.cli("sweep", *options, "--results-dir", tmp_path / "undisturbed").stdout)

    rng = random.Random(0)
    for _ in range(30):
        known = len(lab.results.run_ids())
        with lab.start("sweep", *options) as process:
            wait_until(lambda: len(lab.results.run_ids()) > known)  # noqa: B023
            if rng.random() < 0.8:
                wait_until(lambda: sleeping(pause) or process.poll() is not None)
            time.sleep(rng.uniform(0, 0.25))
            process.kill()
        for path in lab.results.path.rglob("*"):
            if path.suffix == ".parquet":
                pq.read_table(path)
            elif path.suffix == ".json":
                json.loads(path.read_bytes())
    resumed = json.loads(lab.cli("sweep", *options).stdout)

    def essence(verdicts):
        return [
            (
                v["hypothesis_id"],
                v["verdict"],
                v["n_runs"],
                v["mean_diff"],
                v["q_value"],
                v["provenance"]["attempt"],
            )
            for v in verdicts
        ]

    assert essence(resumed) == essence(undisturbed)
    assert len(resumed[0]["provenance"]["measured_in"]) > 1
    rows = [row for run_id in lab.results.run_ids() for row in lab.results.reps(run_id).to_pylist()]
    assert set(Counter((row["round"], row["position"]) for row in rows).values()) == {1}
    assert not sleeping(pause)


def test_the_prefect_server_dies(lab, under_way, api, research_home):
    process = under_way()
    os.kill(json.loads((research_home / "server" / "state.json").read_text())["pid"], signal.SIGKILL)
    stdout, stderr = finish(process)
    assert (process.returncode, json.loads(stdout)[0]["verdict"]) == (0, "winner")
    assert "The sweep goes on" in stderr
    assert state_in_the_ui(lab, api)["type"] == "COMPLETED"


def test_a_team_server_dies_and_stays_down(lab, under_way, tmp_path):
    theirs = {"RESEARCH_HOME": str(tmp_path / "team")}
    lines = lab.cli("server", "env", **theirs).stdout.splitlines()
    try:
        process = under_way(**dict(line.removeprefix("export ").split("=", 1) for line in lines))
    finally:
        os.kill(json.loads((tmp_path / "team" / "server" / "state.json").read_text())["pid"], signal.SIGKILL)
    stdout, stderr = finish(process)
    assert (process.returncode, json.loads(stdout)[0]["verdict"]) == (0, "winner")
    assert "Prefect still shows the flow as running" in stderr


@pytest.mark.docker
@pytest.mark.root
def test_the_docker_engine_dies(lab, under_way, wait_until, api, pytestconfig, monkeypatch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [pytestconfig.rootpath / "infra" / "test-engine.sh", "--restartable"], **pipes
    ) as engine:
        monkeypatch.setenv("DOCKER_HOST", engine.stdout.readline().strip())
        lab.file("research.toml", f'sandboxImage = "{os.environ["RESEARCH_TEST_IMAGE"]}"')
        process = under_way()
        (daemon,) = [child for child in psutil.Process(engine.pid).children() if child.name() == "dockerd"]
        daemon.kill()
        stderr = finish(process)[1]
        print(file=engine.stdin, flush=True)
        engine.stdout.readline()

        assert process.returncode == 1
        assert "Docker could not" in stderr
        assert "Docker could not" in state_in_the_ui(lab, api)["message"]
        assert state_in_the_ui(lab, api)["type"] == "FAILED"
        assert_resumes(lab)
        wait_until(
            lambda: not docker.from_env().api.containers(all=True), 30
        )  # The engine removes the last one.


@pytest.fixture
def small_disk():
    mounted = []

    def mount(path, size):
        path.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", path], check=True)
        mounted.append(path)
        return path / "filler"

    yield mount
    for path in mounted:
        subprocess.run(["umount", "-l", path], check=True)


def fill(path):
    subprocess.run(["dd", "if=/dev/zero", f"of={path}", "bs=4096"], capture_output=True, check=False)


@pytest.mark.root
@pytest.mark.parametrize("place", ["results", "home"])
def test_the_disk_fills(lab, under_way, api, small_disk, tmp_path, place):
    address = server.ensure()
    own_home = {
        "RESEARCH_HOME": str(tmp_path / "home"),
        "PREFECT_API_URL": address.api_url,
        "PREFECT_API_AUTH_STRING": address.login,
    }
    filler = small_disk(lab.results.path if place == "results" else tmp_path / "home", "100m")
    process = under_way(**own_home)
    fill(filler)
    stderr = finish(process)[1]
    assert process.returncode == 1
    said = f"The disk that holds {lab.results.path if place == 'results' else tmp_path / 'home'}"
    assert said in stderr
    (listed,) = lab.results.runs().to_pylist()
    assert (listed["state"], said in listed["error"]) == ("failed", True)
    assert state_in_the_ui(lab, api)["type"] == "FAILED"

    filler.unlink()
    (verdict,) = json.loads(lab.cli("sweep", "--reps", "8", **own_home).stdout)
    assert (verdict["verdict"], verdict["n_reps"], verdict["n_errors"], verdict["provenance"]["attempt"]) == (
        "winner",
        8,
        0,
        1,
    )
    assert len(verdict["provenance"]["measured_in"]) == 2


@pytest.mark.root
@pytest.mark.parametrize("place", ["results", "home"])
def test_every_flow_names_a_disk_that_is_full(lab, small_disk, tmp_path, monkeypatch, place):
    lab.write(lab.entry("idea", 150))
    lab.commit(**{"research.toml": "", "p/main.p": SYSTEM.replace("MORE", "")})
    for name in ("task.toml", "instruction.md", "tests/test.sh"):
        lab.file(f"tasks/one/{name}", "# Nothing to do.")
    monkeypatch.chdir(lab.root)
    frozen = freeze(lab.file("bench.yaml", "agent: nop\ntasks: tasks")).frozen
    server.ensure()
    disk = lab.results.path if place == "results" else tmp_path / "home"
    fill(small_disk(disk, "1m"))
    if place == "home":
        monkeypatch.setenv("RESEARCH_HOME", str(disk))
    for flow in (
        flows.sweep,
        flows.plan,
        lambda: flows.compare("main", None, ["true"]),
        lambda: flows.climb("pack-circles"),
        lambda: flows.bench(frozen),
        lambda: flows.infer("p"),
    ):
        with pytest.raises(ResearchError, match=f"The disk that holds {re.escape(str(disk))}.* is full"):
            flow()


@pytest.mark.parametrize("streams", ["2>&1 | true", ">&- 2>&-", "2>/dev/full | true"])
def test_a_sweep_goes_on_when_nobody_reads_its_output(lab, streams):
    lab.write(lab.entry("idea", 150))
    server.ensure()
    script = f'set -o pipefail; "$0" -m research sweep --fail-on winner --format table {streams}'
    assert subprocess.run(["bash", "-c", script, sys.executable], cwd=lab.root, check=False).returncode == 12
    assert lab.results.manifest().verdict_counts == {"winner": 1}


def test_two_sweeps_and_a_propose_share_a_project(lab):
    lab.write(lab.entry("idea", 150), lab.entry("size", treatment={}, space={"SCORE": [200, 300]}))
    processes = [lab.start(command) for command in ("sweep", "propose", "sweep")]
    outputs = [finish(process) for process in processes]
    assert all(stdout for stdout, _ in outputs), outputs
    first, proposed, second = (json.loads(stdout) for stdout, _ in outputs)
    assert [verdict["verdict"] for verdict in first] == ["winner"] * 3
    assert first == second
    assert len(proposed["appended"]) == len(json.loads(lab.queue.read_text())) - 2 == 2
    assert sorted(lab.results.manifest(run_id).n_runs > 0 for run_id in lab.results.run_ids()) == [
        False,
        True,
    ]
