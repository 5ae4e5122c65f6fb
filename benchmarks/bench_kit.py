"""Helpers for the benchmarks of whole sweeps: a private home, small projects, and timing."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from research import Results, server

RESEARCH = str(Path(sys.executable).with_name("research"))
IMAGE = os.environ.get("RESEARCH_TEST_IMAGE")
NOISE = ["sh", "-c", 'echo "{\\"score\\": $((1000 + RESEARCH_SEED % 97 * (N * N + 7) % 97))}"']
"""This command costs about a millisecond, and gives every arm the same spread."""


@contextmanager
def private_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="research-bench-") as name:
        os.environ["RESEARCH_HOME"] = f"{name}/home"
        server.ensure()
        try:
            yield Path(name)
        finally:
            if events := sys.modules.get("prefect.events.worker"):
                events.EventsWorker.drain_all()
                sys.modules["prefect.logging.handlers"].APILogWorker.drain_all()
            server.stop()


def project(root: Path, n: int, command: Sequence[str] = NOISE, metric: str = "score", **more: Any) -> Path:
    """Write a queue of `n` changes to a variable, and return its path."""
    entries = [
        {
            "id": f"change-{i}",
            "description": "A change that does nothing.",
            "treatment": {"env": {"N": str(i + 1)}},
            "scenarios": [{"id": "only", "command": command}],
            "metrics": [metric],
            **more,
        }
        for i in range(n)
    ]
    queue = root / "hypotheses" / "queue.json"
    queue.parent.mkdir(parents=True, exist_ok=True)
    queue.write_text(json.dumps(entries))
    return queue


def last_runs(queue: Path) -> int:
    return Results(queue.parent.parent / "research-results").manifest().n_runs


def run(*command: str | Path, **env: str) -> None:
    subprocess.run(command, check=True, capture_output=True, env=os.environ | env)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def watched(*command: str | Path) -> tuple[float, int]:
    """Return the command's seconds, and the most memory that the harness and its executors held together."""
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
            time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - began, peak


def medians(*actions: Callable[[], object], repeats: int = 7) -> list[float]:
    """Return each action's median seconds. They run in turn, so that a drifting machine treats them alike."""
    rounds = [[seconds(action) for action in actions] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def figure(what: str, measured: str, baseline: str = "", target: str = "", *, quiet: bool = False) -> None:
    """Print a row of the table of `make bench`."""
    row = f"| {what} | {measured} | {baseline} | {target} |"
    if not quiet:
        print(row, flush=True)
    if rows := os.environ.get("RESEARCH_BENCH_ROWS"):
        with Path(rows).open("a") as file:
            file.write(row + "\n")
