"""Throughput on Dask workers, with runs that only sleep. Each worker is a process with a home of its own."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench_kit import NOISE, figure, last_runs, private_home, project, seconds
from distributed import Client

from research.flows import sweep, validate

SLEEP = ["sh", "-c", f"sleep 2; {NOISE[2]}"]
PRIVATE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def cluster(folder: Path, workers: int) -> Iterator[str]:
    folder.mkdir()
    with ExitStack() as stack:

        def start(*arguments: str, home: str = "scheduler") -> None:
            command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", "address.json", *PRIVATE]
            env = os.environ | {"RESEARCH_HOME": str(folder / home)}
            process = stack.enter_context(
                subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)

        start("scheduler", "--port", "0")
        for number in range(workers):
            # Preloading stands for a worker that has served a sweep before.
            start("worker", "--no-nanny", "--preload", "research.flows", home=str(number))
        time.sleep(1)
        with Client(scheduler_file=folder / "address.json", timeout=120, set_as_default=False) as client:
            client.wait_for_workers(workers)
            yield client.scheduler.address


def throughput(folder: Path, address: str, n: int, reps: int) -> float:
    queue = project(folder, n, SLEEP)
    took = seconds(lambda: validate(queue, dask=address, reps=reps))
    return last_runs(queue) / took


if __name__ == "__main__":
    with private_home() as root:
        sweep(project(root / "warm-up", 6))
        with cluster(root / "one", 1) as address:
            one = throughput(root / "a", address, 23, reps=1)
        with cluster(root / "eight", 8) as address:
            fixed = throughput(root / "b", address, 23, reps=8)
            figure(
                "throughput of 8 Dask workers", f"{fixed / one:.1f}x", f"one worker, {one:.2f} runs a second"
            )
