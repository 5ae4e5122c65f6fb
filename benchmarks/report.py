"""What the report adds to the end of a sweep, and how large it is. Arguments are numbers of hypotheses."""

import statistics
import subprocess
import sys
from pathlib import Path

from bench_kit import RESEARCH, last_runs, medians, private_home, project, run

from research.flows import sweep

RENDER = """
import sys, time
import numpy, research.store.reader  # A sweep has loaded these already.
start = time.perf_counter()
from research.report.page import render
render(research.store.reader.Results(sys.argv[1]), "latest")
print(time.perf_counter() - start)
"""


def measure(root: Path, n: int) -> str:
    queue, page = project(root, n), root / "report.html"
    sweep(queue)
    fresh_process = [sys.executable, "-c", RENDER, str(root / "research-results")]
    render = statistics.median(float(subprocess.check_output(fresh_process)) for _ in range(7))
    [command] = medians(lambda: run(RESEARCH, "report", "--queue", queue, "-o", page))
    return f"| {n:,} | {last_runs(queue):,} | {render:.2f} s | {command:.2f} s | {page.stat().st_size / 1000:,.0f} kB |"


if __name__ == "__main__":
    with private_home() as home:
        rows = [measure(home / f"project-{n}", int(n)) for n in sys.argv[1:] or ("12", "1000")]
    print("| hypotheses | runs | at the end of a sweep, with imports | `research report` | size |")
    print("|---:|---:|---:|---:|---:|", *rows, sep="\n")
