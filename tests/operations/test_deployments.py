"""Deployments on the real local server, run by a real worker."""

import json
import subprocess
import sys
import threading
import uuid
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from research import ResearchError
from research.deployments import deploy
from research.flows.runtime.connection import connected


@pytest.fixture
def prefix():
    return f"p{uuid.uuid4().hex[:8]}"


def deployments(api, prefix):
    """The sweep's."""
    found = api.find(
        "deployments", deployments={"name": {"like_": prefix}}, flows={"name": {"any_": ["sweep"]}}
    )
    return {d["name"].removeprefix(f"{prefix}-"): d for d in found}


@contextmanager
def serving(lab, *arguments):
    with lab.start("serve", *arguments) as process:
        log = []
        (reader := threading.Thread(target=lambda: log.extend(process.stderr))).start()
        try:
            assert "Deployed" in process.stdout.readline()
            yield
        finally:
            process.terminate()
            reader.join()
            print(*log)
    assert process.returncode == 0


def prefect(lab, arguments):
    folder = Path(sys.executable).parent
    script = f'eval "$({folder}/research server env)" && {folder}/prefect {arguments}'
    return subprocess.run(
        ["sh", "-c", script], cwd=lab.root, capture_output=True, text=True, timeout=300, check=False
    )


def test_deploying_is_repeatable_and_gives_a_typed_form(lab, api, prefix):
    lab.write(lab.entry("idea", 150))
    deploy(lab.queue, prefix=prefix, cron="0 3 * * *")
    first = deployments(api, prefix)
    deploy(lab.queue, prefix=prefix, cron="30 1 * * *", timezone="America/New_York", max_runs=90)
    found = deployments(api, prefix)

    assert {name: d["id"] for name, d in found.items()} == {
        name: first[name]["id"] for name in ("nightly", "on-demand")
    }
    nightly = found["nightly"]
    assert [s["schedule"]["cron"] for s in nightly["schedules"]] == ["30 1 * * *"]
    assert nightly["global_concurrency_limit"]["limit"] == 1
    assert nightly["parameters"] == {"queue": str(lab.queue), "max_runs": 90, "propose": 16, "retest": False}
    assert not found["on-demand"]["schedules"]
    assert all(field["description"] for field in nightly["parameter_openapi_schema"]["properties"].values())

    done = deploy(lab.queue, prefix=prefix, cron="0 5 * * *", jobs=2)
    assert done.timezone == "America/New_York"
    assert deployments(api, prefix)["nightly"]["parameters"] == nightly["parameters"] | {"jobs": 2}
    done = deploy(lab.queue, prefix=prefix, reset=True)
    assert (done.cron, done.parameters) == ("0 2 * * *", first["nightly"]["parameters"])


@pytest.mark.parametrize(("cron", "start"), [("30 1 * * *", (11, 1)), ("30 2 * * *", (3, 7))])
def test_one_run_a_night_when_the_clocks_change(lab, api, prefix, cron, start):
    lab.write(lab.entry("idea", 150))
    deploy(lab.queue, prefix=prefix, cron=cron, timezone="America/New_York")
    nightly = deployments(api, prefix)["nightly"]
    begin = datetime(datetime.now(UTC).year + 1, *start, 0, tzinfo=UTC)
    api.post(
        f"deployments/{nightly['id']}/schedule",
        start_time=begin.isoformat(),
        end_time=(begin + timedelta(days=9)).isoformat(),
        min_runs=50,
        max_runs=50,
    )
    runs = api.find(
        "flow_runs",
        deployments={"id": {"any_": [nightly["id"]]}},
        flow_runs={"expected_start_time": {"after_": begin.isoformat()}},
    )
    times = [
        datetime.fromisoformat(run["expected_start_time"]).astimezone(ZoneInfo("America/New_York"))
        for run in runs
    ]
    assert len({time.utcoffset() for time in times}) == 2
    assert list(Counter(time.date() for time in times).values()) == [1] * 9


def test_another_project_cannot_take_the_names_and_mistakes_are_named(lab, prefix, tmp_path):
    lab.write(lab.entry("idea", 150))
    deploy(lab.queue, prefix=prefix)
    other = type(lab)(tmp_path / "other")
    other.write()
    for queue, options, message in [
        (other.queue, {}, "belongs to .*--prefix"),
        (lab.queue, {"cron": "nightly"}, "no cron schedule"),
        (lab.queue, {"timezone": "Mars/Olympus"}, "no time zone"),
        (lab.queue, {"notify": "slack-webhook/absent"}, "no notification block"),
        (lab.queue, {"pool_image": "any", "pool": f"research-{prefix}"}, "is a process pool"),
    ]:
        with pytest.raises(ResearchError, match=message):
            deploy(queue, prefix=prefix, **options)


def test_a_docker_pool_mounts_the_project_and_the_engine(lab, api, prefix):
    lab.write(lab.entry("idea", 150))
    done = deploy(lab.queue, prefix=prefix, pool_image="research-harness")
    assert api.find("work_pools", work_pools={"name": {"any_": [done.pool]}})[0]["type"] == "docker"
    nightly = deployments(api, prefix)["nightly"]
    assert f"{lab.root}:{lab.root}" in nightly["job_variables"]["volumes"]
    assert nightly["parameters"]["sandbox"] == "docker"


def test_a_worker_runs_the_schedule_and_runs_on_demand_and_cancels(lab, api, prefix, wait_until, sleeping):
    lab.file("flows/__init__.py", "raise RuntimeError")
    lab.write(lab.entry("size", treatment={}, space={"SCORE": [150, 200, 300, 400, 500]}))
    # A sixth field gives seconds.
    soon = datetime.now(UTC) + timedelta(seconds=20)
    with serving(
        lab,
        "--prefix",
        prefix,
        "--cron",
        f"{soon.minute} {soon.hour} * * * {soon.second}",
        "--timezone",
        "UTC",
    ):
        nightly = deployments(api, prefix)["nightly"]
        only = {"deployments": {"id": {"any_": [nightly["id"]]}}}
        (run,) = wait_until(
            lambda: api.find("flow_runs", **only, flow_runs={"state": {"type": {"any_": ["COMPLETED"]}}}), 200
        )
        assert run["auto_scheduled"]
        assert lab.results.manifest().verdict_counts == {"winner": 5}
        assert len(json.loads(lab.queue.read_text())) == 6

        lab.file("notes.txt", "Another day's workspace.")
        assert (
            prefect(lab, f"deployment run sweep/{prefix}-nightly --watch --watch-interval 1").returncode == 0
        )
        assert (len(lab.results.run_ids()), lab.reps()) == (2, [])
        assert "after a change to the workspace" in lab.results.verdicts()["warnings"][0][0].as_py()

        done = prefect(lab, f"deployment run 'sweep/{prefix}-on-demand' --param top_k=2 --watch")
        assert done.returncode == 0, done.stdout
        assert lab.results.manifest().verdict_counts == {"winner": 2, "screened-out": 3}

        pause = f"9{uuid.uuid4().int % 10**6}"
        lab.write(lab.entry("endless", script=f"sleep {pause}"))
        run = api.post(f"deployments/{deployments(api, prefix)['on-demand']['id']}/create_flow_run")
        wait_until(lambda: sleeping(pause))
        api.post(f"flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
        wait_until(lambda: not sleeping(pause), 30)
        wait_until(lambda: api.flow_run(run["id"])["state_type"] == "CANCELLED")
        wait_until(lambda: lab.results.status(lab.results.run_ids()[-1]).state == "interrupted")


def test_winners_and_failures_are_announced_once(lab, api, prefix, wait_until):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200 if len(received) == 1 else 500)
            self.end_headers()

    lab.write(
        lab.entry(f"{prefix}-good", 150),
        lab.entry(f"{prefix}-bad", "<!channel>"),
        lab.entry(f"{prefix}-worse", 50),
    )
    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        with connected():
            url = f"http://127.0.0.1:{hook.server_port}/secret-path"
            CustomWebhookNotificationBlock(name="hook", url=url, json_data={"text": "{{body}}"}).save(prefix)
        first, second = (lab.cli("sweep", "--notify", f"custom-webhook/{prefix}") for _ in range(2))
        hook.shutdown()

    assert f"{prefix}-good: winner" in received[0]
    assert "<!channel>" not in received[0]
    assert f"{prefix}-good" not in received[1]
    assert (first.returncode, second.returncode) == (0, 0)
    assert "was not sent" in second.stderr
    assert "secret-path" not in second.stderr

    def events():
        found = api.post("events/filter", filter={"event": {"prefix": ["research."]}}, limit=50)["events"]
        own = [e for e in found if str(lab.results.path) in e["payload"]["results"]]
        return len(own) >= 4 and Counter(e["event"] for e in own)

    assert wait_until(events) == {
        "research.hypothesis.winner": 1,
        "research.hypothesis.failed": 1,
        "research.sweep.finished": 2,
    }
