"""Sweeps of 60 hypotheses whose runs each give many numbers, beside those whose runs give one."""

import json
import sys
from pathlib import Path

from bench_kit import RESEARCH, figure, last_runs, private_home, project, watched

WORKLOAD = """
import json, os, random, sys
gain = int(os.environ.get("N", 99)) <= 3
def timing():
    return random.gauss(1 - gain / 50, 0.01)
if sys.argv[1] == "benchmarks":
    timed = [{"fullname": f"t{i}", "name": f"t{i}", "stats": {"median": timing()}} for i in range(int(sys.argv[2]))]
    json.dump({"benchmarks": timed}, open("out.json", "w"))
elif sys.argv[1] == "cases":
    print(json.dumps({"m0": {f"q{i}": int(random.random() < 0.5 + gain / 20) for i in range(int(sys.argv[2]))}}))
else:
    print(json.dumps({f"m{i}": 1 / timing() for i in range(int(sys.argv[2]))}))
"""


def per_run(root: Path, kind: str, size: int) -> tuple[float, int]:
    scenario = {"id": "only", "command": [sys.executable, "-S", "work.py", kind, str(size)]}
    metrics = [f"m{i}" for i in range(size if kind == "metrics" else 1)]
    if kind == "benchmarks":
        scenario["metricsFrom"], metrics = {"format": "pytest-benchmark", "file": "out.json"}, ["time"]
    queue = project(root / f"{kind}-{size}", 60, scenarios=[scenario], metrics=metrics)
    (queue.parent.parent / "work.py").write_text(WORKLOAD)
    seconds, memory = watched(RESEARCH, "sweep", "--queue", queue, "--seed", "1")
    (verdict,) = (queue.parent.parent / "research-results" / "change-0").iterdir()
    assert json.loads(verdict.read_text())["verdict"] in ("winner", "neutral", "screened-out")
    return seconds / last_runs(queue), memory


if __name__ == "__main__":
    with private_home() as home:
        plain, _ = per_run(home, "metrics", 1)
        for kind, size in (("metrics", 80), ("benchmarks", 400), ("cases", 5000)):
            each, memory = per_run(home, kind, size)
            figure(
                f"a sweep of 60 with {size:,} {kind}: per run",
                f"{each * 1e3:.0f} ms, {each / plain:.2f}x; {memory / 1e6:.0f} MB",
                f"{plain * 1e3:.0f} ms, with one metric",
            )
