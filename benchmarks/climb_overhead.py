"""What a search adds to an evaluation, beside hillclimb. docs/figures.md says how to make the peer's interpreter.

Both get the same scripted agent, solution and scorer, and sandbox the solution with bubblewrap. Each search is a new
process in a new folder. `--long N` instead shows how the time per evaluation grows in one search of N.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from itertools import pairwise
from pathlib import Path

from bench_kit import RESEARCH, figure, private_home, run, seconds

from research import Results

FEW, MANY = 40, 200
SOLUTION = "open('out', 'w').write('%d')"
SHARED = f"""
import itertools, os, random, sys
from pathlib import Path

numbers = itertools.count(1)

def score(run_dir):
    return float(Path(run_dir, "out").read_text()) + random.gauss(0, float(os.environ.get("NOISE", 0)))

def agent(prompt, workdir):
    (workdir / "solution.py").write_text({SOLUTION!r} % next(numbers))
"""
OURS = f"""{SHARED}
from research import Problem

problem = Problem("count", score=score, description="Count up.", output="out", baseline=0.0)
if __name__ == "__main__":
    from research import Budget, Climber

    Climber().search(problem, budget=Budget(evaluations=int(sys.argv[1])), agent=agent)
"""
THEIRS = f"""{SHARED}
if __name__ == "__main__":
    import hillclimb
    from hillclimb.agents.base import AgentResult
    from hillclimb.api import sdk_config

    class Scripted:
        name = "scripted"

        def invoke(self, request):
            agent(request.prompt, request.candidate_dir)
            return AgentResult(ok=True)

    hillclimb.register_agent("scripted", Scripted)
    config = sdk_config(agent="scripted")
    config.paths.runtime_python = Path(sys.executable)  # Or it would download packages for one of its own.
    problem = hillclimb.Problem("count", score=score, description="Count up.", output="out", baseline=0.0)
    budget = hillclimb.Budget(wall_clock="2h", evaluations=int(sys.argv[1]))
    climber = hillclimb.catalog.climber("greedy")
    climber.search(problem, budget=budget, agent="scripted", config=config, learning=False, log=lambda *_: None)
    print(int(climber.best.val_score))
"""


def search(root, source, command, evaluations, **env):
    """Its seconds, its folder and what it printed."""
    folder = Path(tempfile.mkdtemp(dir=root))
    (folder / "count.py").write_text(source)
    with (folder / "log").open("w") as log:
        call = [*command, str(evaluations)]
        took = seconds(
            lambda: subprocess.run(call, cwd=folder, env=os.environ | env, stdout=log, stderr=log, check=True)
        )
    return took, folder, (folder / "log").read_text()


def ours(root, command, evaluations):
    took, folder, log = search(root, OURS, command, evaluations)
    assert Results(folder / "research-results").reps()["status"].to_pylist() == ["ok"] * evaluations, log
    return took


def theirs(root, python, evaluations):
    """It calls out only for Claude's quota and other agents' prices. Its home is empty, so it finds no login."""
    private = {name: str(root / "peer") for name in ("HOME", "XDG_CONFIG_HOME", "HILLCLIMB_CACHE_DIR")}
    took, _, log = search(root, THEIRS, [python, "count.py"], evaluations, HILLCLIMB_QUOTA="off", **private)
    assert evaluations - 1 <= json.loads(log.splitlines()[-1]) <= evaluations, log
    return took


def bare(root, python):
    """What the solution itself takes."""
    source = (SOLUTION % 1).replace("'out'", repr(str(root / "out")))
    return statistics.median(seconds(lambda: run(python, "-c", source)) for _ in range(30))


def compare(root, peer, repeats):
    os.environ["VIRTUAL_ENV"] = str(peer.parents[1])  # So that all solutions run on the same interpreter.
    command = [RESEARCH, "climb", "count.py", "--agent", "count.py:agent", "--evaluations"]
    sides = {
        "hillclimb": partial(theirs, root, peer),
        "ours, from Python": partial(ours, root, [sys.executable, "count.py"]),
        "ours, the command": partial(ours, root, command),
    }
    found = defaultdict(list)
    for measure in sides.values():
        measure(10)
    for _ in range(repeats):
        for name, measure in sides.items():
            few, many, alone = measure(FEW), measure(MANY), bare(root, peer)
            marginal = (many - few) / (MANY - FEW)
            found[name].append((marginal, marginal - alone, many))
    medians = {name: [*map(statistics.median, zip(*rows, strict=True))] for name, rows in found.items()}
    print(f"| | a further evaluation | less the bare solution | the whole process, {MANY} evaluations |")
    for name, row in medians.items():
        shown = (f"{row[0] * 1e3:.1f} ms", f"{row[1] * 1e3:.1f} ms", f"{row[2]:.1f} s")
        ratios = (own / other for own, other in zip(row, medians["hillclimb"], strict=True))
        print(f"| {name} |", " | ".join(f"{s} ({r:.2f}x)" for s, r in zip(shown, ratios, strict=True)), "|")
        if name != "hillclimb":
            peers = medians["hillclimb"][1]
            measured, baseline = f"{shown[1]}, {row[1] / peers:.2f}x", f"hillclimb, {peers * 1e3:.1f} ms"
            figure(f"climb, {name}: added per evaluation", measured, baseline, "0.33x", quiet=True)


def long(root, evaluations):
    for noise in ("0", "2"):
        _, folder, _ = search(root, OURS, [sys.executable, "count.py"], evaluations, NOISE=noise)
        starts = Results(folder / "research-results").reps(columns=["started_at"])["started_at"].to_pylist()
        gaps = [(after - before).total_seconds() * 1e3 for before, after in pairwise(starts)]
        size = len(gaps) // 4
        quarters = (f"{statistics.fmean(gaps[i * size : (i + 1) * size]):.1f}" for i in range(4))
        print(f"Noise {noise}, {len(starts):,} evaluations, by quarter: {', '.join(quarters)} ms each")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", nargs="?", type=Path, help="a Python that has hillclimb")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--long", type=int, metavar="N")
    given = parser.parse_args()
    if not (given.peer or given.long):
        parser.error("name the peer's Python, or pass --long")
    with private_home() as root:
        if given.peer:
            compare(root, given.peer.absolute(), given.repeats)
        if given.long:
            long(root, given.long)


if __name__ == "__main__":
    main()
