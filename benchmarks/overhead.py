"""What the harness adds to a run, and how quickly it starts.

The Docker rows need RESEARCH_TEST_IMAGE: `sudo infra/test-engine.sh .venv/bin/python benchmarks/overhead.py`.
Name parts (bubblewrap, docker, start) to run only those.
"""

import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import docker
from bench_kit import IMAGE, NOISE, RESEARCH, figure, last_runs, medians, private_home, project, run, seconds

from research import server
from research.flows import sweep

EMPTY_FLOW = "from prefect import flow\n@flow\ndef empty(): pass\nempty()"


def per_run(
    root: Path, n: int, bare: Callable[[], object], repeats: int, **more: str | None
) -> dict[str, tuple[float, float, int]]:
    """By interface: seconds per run through the whole flow and bare, and the number of runs."""
    interfaces: dict[str, Callable[[Path], object]] = {
        "Python call": sweep,
        "command": lambda queue: run(RESEARCH, "sweep", "--queue", queue),
    }
    found = {}
    for name, call in interfaces.items():
        trials = []
        for repeat in range(repeats):
            queue = project(root / f"{name}-{repeat}", n, **more)
            whole = seconds(lambda: call(queue))  # noqa: B023
            alone = seconds(lambda: [bare() for _ in range(60)]) / 60
            trials.append((whole / last_runs(queue), alone, last_runs(queue)))
        found[name] = statistics.median_low(trials)
    return found


def bubblewrap(root: Path) -> None:
    for n in (150, 300):
        for name, (whole, alone, runs) in per_run(root / str(n), n, lambda: run(*NOISE), 3).items():
            figure(
                f"bubblewrap, {name}, {runs} runs: added per run",
                f"{(whole - alone) * 1e3:.1f} ms",
                "the bare command",
                "25 ms",
            )


def with_docker(root: Path) -> None:
    api = docker.from_env().api

    def bare() -> None:
        """The quickest form of it: no network, and no files sent."""
        container = api.create_container(
            IMAGE, NOISE, network_disabled=True, host_config=api.create_host_config(network_mode="none")
        )
        api.start(container)
        api.wait(container)
        api.logs(container)
        api.remove_container(container)

    for name, (whole, alone, runs) in per_run(root, 150, bare, 1, sandboxImage=IMAGE).items():
        figure(
            f"Docker, {name}, {runs} runs: per run",
            f"{whole * 1e3:.0f} ms, {whole / alone:.2f}x",
            "a bare docker-py loop",
            "1.3x",
        )


def start(root: Path) -> None:
    address = server.ensure()
    same_server = {"PREFECT_API_URL": address.api_url, "PREFECT_API_AUTH_STRING": address.login}
    for n in (12, 150, 1000):
        queue = project(root / str(n), n)
        sweep(queue)
        cached, empty = medians(
            lambda: run(RESEARCH, "sweep", "--queue", queue),  # noqa: B023
            lambda: run(sys.executable, "-c", EMPTY_FLOW, **same_server),
        )
        assert last_runs(queue) == 0
        figure(
            f"a cached sweep of {n:,}",
            f"{cached:.2f} s, {cached / empty:.2f}x",
            "an empty Prefect flow",
            "1.5x",
        )
    usage, imported = medians(
        lambda: run(RESEARCH, "--help"), lambda: run(sys.executable, "-c", "from prefect import flow")
    )
    figure(
        "`research --help`",
        f"{usage * 1e3:.0f} ms, {usage / imported:.2f}x",
        "importing Prefect's `flow`",
        "0.33x",
    )


if __name__ == "__main__":
    parts = {"bubblewrap": bubblewrap, "start": start} | ({"docker": with_docker} if IMAGE else {})
    with private_home() as folder:
        for part in sys.argv[1:] or parts:
            parts[part](folder / part)
