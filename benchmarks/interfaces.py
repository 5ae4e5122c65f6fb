"""Each flow, small and large, as a Python call, a command and a deployment. Name flows to time only those."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from bench_kit import RESEARCH, figure, private_home, project, run, seconds
from climb_overhead import OURS
from prefect.deployments import run_deployment

from research import Results, flows
from research.cli import scaffold
from research.flows.runtime.connection import connected

Settings = dict[str, Any]
COMMANDS = {
    "sweep": ("sweep", None),
    "climb": ("climb", "problem"),
    "bench": ("run", "frozen"),
    "infer": ("infer", "project"),
}
"""Each flow's command, and the parameter that is its argument."""


def sweeps(root: Path) -> Iterator[tuple[str, Settings]]:
    for n in (7, 430):
        yield f"{n} hypotheses", {"queue": project(root / f"queue-{n}", n), "seed": 1}


def climbs(root: Path) -> Iterator[tuple[str, Settings]]:
    (file := root / "count.py").write_text(OURS)
    for n in (25, 330):
        yield f"{n} evaluations", {"problem": file, "agent": f"{file}:agent", "evaluations": n}


def benches(root: Path) -> Iterator[tuple[str, Settings]]:
    scaffold.benchmark(root)
    for n in (1, 35):
        (root / f"{n}.yaml").write_text(f"agent: oracle\ntasks: [tasks]\nattempts: {n}\nconcurrency: 2\n")
        run(RESEARCH, "freeze", f"{n}.yaml")
        yield f"{6 * n} attempts", {"frozen": root / f"{n}.frozen.yaml"}


def inferences(root: Path) -> Iterator[tuple[str, Settings]]:
    scaffold.p_programs(root)
    for name, schedules in (("failure-detector", 50), ("two-phase-commit", 700)):
        yield f"{name}, {schedules} schedules", {"project": root / name, "schedules": schedules}


def called(flow: str, settings: Settings) -> None:
    getattr(flows, flow)(**settings)


def commanded(flow: str, settings: Settings) -> None:
    command, first = COMMANDS[flow]
    flags = [
        str(value) if name == first else f"--{name.replace('_', '-')}" + f"={value}" * (value is not True)
        for name, value in settings.items()
    ]
    run(RESEARCH, command, *flags)


def deployed(flow: str, settings: Settings) -> None:
    with connected():
        ended = run_deployment(f"{flow}/on-demand", parameters=settings, poll_interval=0.2)
    assert ended.state.is_completed(), ended.state


@contextmanager
def serving() -> Iterator[None]:
    with subprocess.Popen([RESEARCH, "serve"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert b"Deployed" in process.stdout.readline()
            yield
        finally:
            process.terminate()
            process.communicate()


def compare(home: Path, flow: str, size: str, settings: Settings) -> None:
    times = []
    for interface in (called, commanded, deployed):
        results = home / f"{flow} {size} {interface.__name__}"
        given = {name: str(value) if isinstance(value, Path) else value for name, value in settings.items()}
        times.append(seconds(partial(interface, flow, given | {"results_dir": str(results), "fresh": True})))
        runs = Results(results).manifest().n_runs
        assert runs
    call, *others = times
    figure(
        f"{flow}, {size}, {runs:,} runs: command; deployment",
        "; ".join(f"{other:.1f} s, {other / call:.2f}x" for other in others),
        f"{call:.1f} s, a Python call",
    )


if __name__ == "__main__":
    inputs = {"sweep": sweeps, "climb": climbs, "bench": benches, "infer": inferences}
    with private_home() as folder:
        flows.sweep(project(folder / "project", 3))  # Loads the libraries.
        with chdir(folder / "project"), serving():
            for chosen in sys.argv[1:] or inputs:
                for case in inputs[chosen](Path.cwd()):
                    compare(folder, chosen, *case)
