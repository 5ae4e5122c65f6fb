"""A real Dask scheduler, and worker processes with homes of their own."""

import os
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack, closing

import pytest
from distributed import Client

from research.budget.account import Account
from research.spec.project import Project

# Each worker's own PAUSE and SPEED stand for its hardware.
SCRIPT = 'sleep $PAUSE; echo "{\\"score\\": $(($(cat value) * SPEED))}"'
HARDWARE = {"script": SCRIPT, "secrets": ["PAUSE", "SPEED"]}
FAST, SLOW = f"0.05{os.getpid()}", f"0.2{os.getpid()}"


class Cluster:
    def __init__(self, folder, stack, wait_until):
        self._folder, self._stack = folder, stack
        self._start("scheduler", "--port", "0", "--scheduler-file", folder / "scheduler.json")
        wait_until(
            lambda: (folder / "scheduler.json").exists() and (folder / "scheduler.json").stat().st_size
        )
        self.client = stack.enter_context(
            Client(scheduler_file=folder / "scheduler.json", set_as_default=False)
        )
        self.address = self.client.scheduler.address
        self.workers = []

    def _start(self, *arguments, **env):
        private = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        log = self._stack.enter_context((self._folder / "log").open("a"))
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *private],
            cwd=self._folder,
            env=os.environ | env,
            stderr=log,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def add(self, *hardware):
        for pause, speed in hardware:
            home = str(self._folder / f"home-{len(self.workers)}")
            self.workers.append(
                self._start(
                    "worker", self.address, "--no-nanny", RESEARCH_HOME=home, PAUSE=pause, SPEED=speed
                )
            )
        self.client.wait_for_workers(len(self.workers), timeout=120)


@pytest.fixture
def cluster(tmp_path, wait_until):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack, wait_until)


def write(lab, idle):
    lab.file("value", "100")
    better = lab.entry("better", treatment={"files": {"value": "150"}}, **HARDWARE)
    lab.write(better, *(lab.entry(f"idle-{i}", **HARDWARE) for i in range(idle)))


def assert_rounds_stay_on_their_hosts(rows):
    hosts = defaultdict(set)
    for row in rows:
        hosts[row["round"]].add(row["host"])
    assert {len(names) for names in hosts.values()} == {1}


def test_a_slower_worker_makes_no_winner(lab, cluster, api, wait_until):
    cluster.add((FAST, "1000"), (SLOW, "300"))
    write(lab, 30)
    lab.file("large.bin", os.urandom(40 * 2**20))
    found = lab.run(dask=cluster.address)

    assert [name for name, verdict in found.items() if verdict.verdict in ("winner", "loser")] == ["better"]
    assert found["better"].gain == pytest.approx(0.5)
    rows = lab.reps()
    assert_rounds_stay_on_their_hosts(rows)
    assert len({row["host"] for row in rows}) == 2
    with closing(Account(Project.locate(lab.queue), "test")) as account:
        assert account.ledger.totals()[0].runs == len(rows)
    assert {dict(row["metrics"])["score"] for row in rows if row["arm"] == "baseline"} == {100_000, 30_000}
    only = {"id": {"any_": [lab.results.manifest().flow_run_id]}}
    wait_until(
        lambda: (
            api.post("task_runs/count", flow_runs=only, task_runs={"name": {"like_": "round"}})
            >= min(len(rows), 50)
        )
    )
    assert lab.run(dask=cluster.address) == found
    assert not lab.reps()


def test_a_worker_dies_and_then_the_last(lab, cluster, wait_until, sleeping, api):
    cluster.add((FAST, "1000"), (SLOW, "1000"))
    write(lab, 0)
    with lab.start("sweep", "--dask", cluster.address, "--reps", "60") as process:
        wait_until(lambda: lab.results.run_ids() and lab.reps() and sleeping(SLOW))
        cluster.workers[1].kill()
        assert "went away" in next(line for line in process.stderr if "Dask worker " in line)
        before = len(lab.reps())
        wait_until(lambda: len(lab.reps()) > before)
        cluster.workers[0].kill()
        stderr = process.stderr.read()
    assert process.returncode == 1
    assert "No Dask worker is left" in stderr
    assert "Traceback" not in stderr
    flow_run_id = lab.results.manifest().flow_run_id
    assert api.flow_run(flow_run_id)["state_type"] == "FAILED"
    logs = api.find("logs", logs={"flow_run_id": {"any_": [flow_run_id]}})
    assert sum("went away" in log["message"] for log in logs) == 2
    assert_rounds_stay_on_their_hosts(lab.reps())
    wait_until(lambda: not sleeping(SLOW) and not sleeping(FAST))

    cluster.workers.clear()
    cluster.add(("0.001", "1000"))
    verdict = lab.run(dask=cluster.address, reps=60)["better"]
    assert (verdict.verdict, verdict.n_reps, verdict.n_errors, verdict.provenance.attempt) == (
        "winner",
        60,
        0,
        1,
    )
    assert len(verdict.provenance.measured_in) == 2


def test_runs_on_workers_end_with_their_sweep(lab, cluster, wait_until, sleeping):
    pause = f"9{os.getpid()}"
    cluster.add((pause, "1000"))
    write(lab, 0)
    for how in (signal.SIGINT, signal.SIGKILL):
        with lab.start("sweep", "--dask", cluster.address) as process:
            wait_until(lambda: sleeping(pause))
            process.send_signal(how)
            assert "Traceback" not in process.communicate()[1]
        wait_until(lambda: not sleeping(pause))


def test_a_cluster_without_workers_is_named(lab, cluster):
    write(lab, 0)
    done = lab.cli("sweep", "--dask", cluster.address)
    assert done.returncode == 1
    assert "has no workers" in done.stderr
