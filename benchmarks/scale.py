"""Sweeps of 100, 1,000 and 10,000 trivial hypotheses: time, memory, and the Prefect server's backlog."""

import sys
import time

import httpx
from bench_kit import RESEARCH, figure, private_home, project, watched

from research import Results, server


def task_runs_of(flow_run_id: str, **only: object) -> int:
    address, body = server.ensure(), {"flow_runs": {"id": {"any_": [flow_run_id]}}, "task_runs": only}
    url, login = f"{address.api_url}/task_runs/count", tuple(address.login.split(":"))
    return httpx.post(url, json=body, auth=login, trust_env=False, timeout=120).raise_for_status().json()


def catching_up(flow_run_id: str) -> tuple[float, int]:
    """How long after the sweep the server has its last task run, and how many it then has."""
    began, completed = time.perf_counter(), {"type": {"any_": ["COMPLETED"]}}
    while not task_runs_of(flow_run_id, name={"like_": "judge: "}, state=completed):
        time.sleep(0.2)
    waited = time.perf_counter() - began
    time.sleep(2)
    total = task_runs_of(flow_run_id)
    assert total == task_runs_of(flow_run_id, state=completed)
    return waited, total


if __name__ == "__main__":
    before = None
    with private_home() as home:
        for n in map(int, sys.argv[1:] or (100, 1000, 10_000)):
            queue = project(home / str(n), n)
            seconds, memory = watched(RESEARCH, "sweep", "--queue", queue, "--seed", "1")
            results = Results(home / str(n) / "research-results")
            manifest = results.manifest()
            assert (results.verdicts().num_rows, results.reps(None, ["round"]).num_rows) == (
                n,
                manifest.n_runs,
            )
            waited, task_runs = catching_up(str(manifest.flow_run_id))
            growth = f", {seconds / before:.1f}x" if before else ""
            name = f"a sweep of {n:,} hypotheses"
            figure(
                f"{name}, {manifest.n_runs:,} runs",
                f"{seconds:.1f} s{growth}",
                "a tenth of it" * bool(before),
                "12x" * bool(before),
            )
            figure(f"{name}: memory", f"{memory / 1e6:.0f} MB", "", "1 GB")
            figure(
                f"{name}: the server's backlog", f"{waited:.1f} s, of {task_runs:,} task runs", "", "bounded"
            )
            before = seconds
