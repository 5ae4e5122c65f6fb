"""The local server, and what the Prefect UI is told."""

import json
import socket
import stat
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from research import ResearchError, server, tasks
from research.store.writer import Writer
from research.tasks.sandbox import sandbox_rep


def test_every_task_run_and_the_verdicts_reach_the_ui(lab, api, wait_until):
    lab.write(
        *(lab.entry(f"idle-{i}") for i in range(10)),
        lab.entry("better", 150),
        lab.entry("evil", "<img src=x> | [a](b)"),
    )
    done = lab.cli("sweep")
    assert "prefect" not in done.stderr.lower().replace("prefect server", "")
    run = api.flow_run(lab.results.manifest().flow_run_id)
    assert run["state_type"] == "COMPLETED"
    only = {"flow_runs": {"id": {"any_": [run["id"]]}}}

    def recorded():
        rows = api.find("task_runs", **only, task_runs={"state": {"type": {"any_": ["COMPLETED"]}}})
        kinds = Counter(row["task_key"].rpartition("-")[0] for row in rows)
        return kinds["sandbox_rep"] == len(lab.reps()) and kinds["judge"] and rows

    names = [row["name"] for row in wait_until(recorded)]
    assert any(name.startswith("better treatment, main, confirm round") for name in names)
    assert {"propose", "static-gate:", "rank:", "aggregate:", "judge:"} <= {name.split()[0] for name in names}
    (artifact,) = api.find("artifacts", **only, artifacts={"key": {"any_": ["sweep-verdicts"]}})
    assert "| better | winner | 1.5x better |" in artifact["data"]
    assert r"\<img src=x\> \| \[a\](b)" in artifact["data"]


def test_the_six_tasks_are_cached_and_retry_at_most_once():
    stages = [sandbox_rep, *(getattr(tasks, name) for name in tasks.__all__)]
    assert {stage.name for stage in stages} == {
        "propose",
        "static-gate",
        "sandbox-rep",
        "aggregate",
        "rank",
        "judge",
    }
    assert all(stage.cache_key_fn and stage.retries <= 1 for stage in stages)


def test_an_unchanged_gate_is_a_cache_hit(lab, api, wait_until):
    lab.write(lab.entry("cached-gate", 150))
    lab.run()
    lab.run()
    only = {"flow_runs": {"id": {"any_": [lab.results.manifest().flow_run_id]}}}
    wait_until(
        lambda: any(
            r["name"].startswith("static-gate") and r["state_name"] == "Cached"
            for r in api.find("task_runs", **only)
        )
    )


def test_a_sweep_that_failed_at_its_end_finds_every_stage_in_the_cache(lab, api, wait_until, monkeypatch):
    def full(*_):
        raise ResearchError("The disk is full.")

    lab.write(lab.entry("size", treatment={}, space={"SCORE": [150, 200]}))
    with monkeypatch.context() as broken:
        broken.setattr(Writer, "add_verdicts", full)
        with pytest.raises(ResearchError, match="is full"):
            lab.run()
    found = lab.run()
    manifest = lab.results.manifest()
    assert {(verdict.verdict, verdict.provenance.run_id) for verdict in found.values()} == {
        ("winner", manifest.run_id)
    }

    def cached():
        rows = api.find("task_runs", flow_runs={"id": {"any_": [manifest.flow_run_id]}})
        return {row["name"].split()[0] for row in rows if row["state_name"] == "Cached"}

    wait_until(lambda: cached() == {"propose", "static-gate:", "rank:", "aggregate:", "judge:"})


def test_a_failed_flow_says_why_in_the_ui(lab, api, wait_until):
    with pytest.raises(ResearchError, match="no queue"):
        lab.run()
    failed = api.find("flow_runs", flow_runs={"state": {"type": {"any_": ["FAILED"]}}})
    (run,) = [run for run in failed if run["parameters"].get("queue") == str(lab.queue)]
    assert "no queue" in run["state"]["message"]
    only = {"flow_run_id": {"any_": [run["id"]]}, "level": {"ge_": 40}}
    logged = [log["message"] for log in wait_until(lambda: api.find("logs", logs=only))]
    assert "no queue" in logged[0]
    assert "Traceback" not in "".join(logged)


def test_the_server_is_private(research_home):
    address = server.ensure()
    with httpx.Client(base_url=address.api_url, trust_env=False, timeout=60) as client:
        assert client.post("/flows/filter").status_code == 401
        login = tuple(address.login.split(":"))
        reply = client.get("/admin/settings", auth=login, headers={"Origin": "http://elsewhere.invalid"})
    assert "access-control-allow-origin" not in reply.headers
    assert reply.json()["server"]["analytics_enabled"] is False
    assert stat.S_IMODE(server.login_file().stat().st_mode) == 0o600
    pid = json.loads((research_home / "server" / "state.json").read_text())["pid"]
    assert {c.laddr.ip for c in psutil.Process(pid).net_connections() if c.status == "LISTEN"} == {
        "127.0.0.1"
    }


def test_two_first_calls_start_one_server_that_exits_when_idle(lab, tmp_path, wait_until):
    env = {"RESEARCH_HOME": str(tmp_path / "other-home"), server.IDLE_VARIABLE: "3"}
    try:
        with lab.start("server", "start", **env) as first, lab.start("server", "start", **env) as second:
            outputs = [process.communicate() for process in (first, second)]
        assert outputs[0][0] == outputs[1][0]
        assert sum("research server stop" in stderr for _, stderr in outputs) == 1
        wait_until(lambda: lab.cli("server", "status", **env).returncode == 1)
    finally:
        lab.cli("server", "stop", **env)


def test_a_configured_server_is_used_and_none_is_started(lab, api, tmp_path):
    address = server.ensure()
    lab.write(lab.entry("idea", 150))
    profiles = tmp_path / "profiles.toml"
    profiles.write_text(
        f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{address.api_url}"\n'
        f'PREFECT_API_AUTH_STRING = "{address.login}"\n'
    )
    exported = dict(
        line.removeprefix("export ").split("=", 1) for line in lab.cli("server", "env").stdout.splitlines()
    )
    for sweeps, settings in enumerate((exported, {"PREFECT_PROFILES_PATH": str(profiles)}), 1):
        done = lab.cli("sweep", RESEARCH_HOME=str(tmp_path / "other-home"), **settings)
        assert done.returncode == 0
        assert len(lab.results.run_ids()) == sweeps
        assert api.flow_run(lab.results.manifest().flow_run_id)["state_type"] == "COMPLETED"
        assert not (tmp_path / "other-home" / "server" / "state.json").exists()


def test_a_server_that_does_not_answer_or_refuses_is_a_clear_error(lab, tmp_path):
    lab.write(lab.entry("idea", 150))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = lab.cli("sweep", PREFECT_API_URL=f"http://127.0.0.1:{closed.getsockname()[1]}/api")
    assert done.returncode == 1
    assert "No Prefect server answers" in done.stderr
    theirs = {"PREFECT_API_URL": server.ensure().api_url, "RESEARCH_HOME": str(tmp_path / "other-home")}
    for command in ("sweep", "doctor"):
        done = lab.cli(command, **theirs)
        assert done.returncode == 1
        assert "PREFECT_API_AUTH_STRING" in done.stderr + done.stdout
    assert lab.cli("doctor", **theirs, PREFECT_API_AUTH_STRING=server.ensure().login).returncode == 0


def test_many_short_runs_share_task_runs(lab, api, wait_until):
    lab.write(
        *(lab.entry(f"idle-{i}") for i in range(150)), lab.entry("crash", "}"), lab.entry("better", 150)
    )
    found = lab.run()
    assert (found["better"].verdict, found["crash"].verdict, found["crash"].n_runs) == ("winner", "failed", 1)
    rows = lab.reps()
    assert [(row["round"], row["position"]) for row in rows] == sorted(
        {(row["round"], row["position"]) for row in rows}
    )
    only = {"id": {"any_": [lab.results.manifest().flow_run_id]}}
    wait_until(lambda: api.post("task_runs/count", flow_runs=only, task_runs={"name": {"like_": "judge:"}}))
    assert (
        50
        <= api.post("task_runs/count", flow_runs=only, task_runs={"name": {"like_": " round "}})
        < len(rows)
    )


def test_requests_that_collide_in_sqlite_are_all_answered(api):
    def begin(_):
        flow_id = api.post("flows/", name="colliding")["id"]
        return api.post("flow_runs/", flow_id=flow_id, state={"type": "PENDING"})["id"]

    server.ensure()
    with ThreadPoolExecutor(4) as threads:
        begun = set(threads.map(begin, range(40)))
    assert {run["id"] for run in api.find("flow_runs", flows={"name": {"any_": ["colliding"]}})} == begun
