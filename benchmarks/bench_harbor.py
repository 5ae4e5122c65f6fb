"""`research run` beside Harbor, on the Docker engine of DOCKER_HOST, two trials at a time and without a network.

    python benchmarks/bench_harbor.py HARBOR --image IMAGE    # time for a trivial oracle trial; the image needs bash
    python benchmarks/bench_harbor.py HARBOR --tasks FOLDER   # the rewards of oracle and nop on a folder of tasks

HARBOR is the peer's executable, which needs `docker compose`.
"""

import argparse
import json
import math
import statistics
from contextlib import chdir
from functools import partial
from pathlib import Path
from uuid import uuid4

from bench_kit import RESEARCH, figure, private_home, run, seconds

from research import Results
from research.bench import stored

OFFLINE = "services:\n  main:\n    network_mode: none\n    stop_signal: SIGKILL\n"
"""The compose overlay. Harbor's container ignores SIGTERM, and Docker would wait ten seconds in each trial."""
FEW, MANY = 2, {"harbor": 12, "research": 102}
ROUNDS = 3


def harbor(
    program: str, work: Path, tasks: Path, agent: str, attempts: int
) -> tuple[float, list[tuple[str, dict]]]:
    job, overlay = work / "jobs" / uuid4().hex, work / "offline.yaml"
    overlay.write_text(OFFLINE)
    options = ["-p", tasks, "-a", agent, "-k", str(attempts), "-n", "2"]
    options += ["-o", job.parent, "--job-name", job.name]
    took = seconds(
        partial(
            run, program, "run", "-q", "-y", *options, "--extra-docker-compose", overlay, HARBOR_TELEMETRY="0"
        )
    )
    trials = [json.loads(path.read_text()) for path in job.glob("*/result.json")]
    return took, [
        (Path(t["task_id"]["path"]).name, (t["verifier_result"] or {}).get("rewards") or {}) for t in trials
    ]


def research(
    work: Path, tasks: Path, agent: str | dict, attempts: int
) -> tuple[float, list[tuple[str, dict]]]:
    """Return the seconds that `research run` takes, without freezing, and each attempt's task and rewards."""
    (project := work / uuid4().hex).mkdir()
    spec = {
        "agent": agent,
        "tasks": [str(tasks)],
        "attempts": attempts,
        "concurrency": 2,
        "sandbox": "docker",
    }
    (project / "bench.yaml").write_text(json.dumps(spec))
    with chdir(project):
        run(RESEARCH, "freeze", "bench.yaml")
        took = seconds(partial(run, RESEARCH, "run", "bench.frozen.yaml"))
    made = stored.load(Results(project / "research-results")).attempts
    return took, [(attempt.task.rpartition("/")[2], attempt.rewards) for attempt in made]


def speed(program: str, work: Path, image: str) -> None:
    files = {
        "task.toml": f'[environment]\ndocker_image = "{image}"\nworkdir = "/tmp"\n',
        "instruction.md": "Make /tmp/done.\n",
        "solution/solve.sh": "#!/bin/sh\necho yes >done\n",
        "tests/test.sh": "#!/bin/sh\nif [ -f done ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n",
    }
    for name, text in files.items():
        (path := work / "tasks" / "trivial" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    runners = {"harbor": partial(harbor, program), "research": research}
    times: dict[tuple[str, int], list[float]] = {}
    for _ in range(ROUNDS):
        for name, runner in runners.items():
            for attempts in (FEW, MANY[name]):
                took, trials = runner(work, work / "tasks", "oracle", attempts)
                if trials != [("trivial", {"reward": 1})] * attempts:
                    raise SystemExit(f"{name} did not pass every trial: {trials}")
                times.setdefault((name, attempts), []).append(took)
    each = {}
    for name, many in MANY.items():
        short, long = (statistics.median(times[name, attempts]) for attempts in (FEW, many))
        each[name] = (long - short) / (many - FEW)
        print(
            f"{name}: {FEW} trials {short:.1f} s, {many} trials {long:.1f} s, {each[name] * 1000:.0f} ms for each more"
        )
    ours, theirs = each["research"], each["harbor"]
    figure(
        "bench: a further trivial trial",
        f"{ours * 1e3:.0f} ms, {ours / theirs:.3f}x",
        f"Harbor, {theirs * 1e3:,.0f} ms",
        "0.1x",
    )


def parity(program: str, work: Path, tasks: Path, secrets: list[str]) -> None:
    differing = 0
    for agent in ("oracle", "nop"):
        ours = dict(research(work, tasks, {"kind": agent, "secrets": secrets or None}, 1)[1])
        theirs = dict(harbor(program, work, tasks, agent, 1)[1])
        for task in sorted(ours.keys() | theirs.keys()):
            one, other = ours.get(task, {}), theirs.get(task, {})
            is_same = one.keys() == other.keys() and all(math.isclose(one[key], other[key]) for key in one)
            differing += not is_same
            print(
                f"{agent} {task}: " + (f"both {one}" if is_same else f"DIFFERENT, here {one}, Harbor {other}")
            )
    raise SystemExit(f"{differing} differ" if differing else 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("harbor")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--image")
    what.add_argument("--tasks", type=lambda path: Path(path).resolve())
    parser.add_argument("--secret", action="append", default=[], help="a variable that the tasks ask for")
    given = parser.parse_args()
    with private_home() as folder:
        if given.tasks:
            parity(given.harbor, folder, given.tasks, given.secret)
        else:
            speed(given.harbor, folder, given.image)
