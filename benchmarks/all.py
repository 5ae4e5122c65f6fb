"""Runs the benchmarks of speed, and prints their figures as one table. Name some to run only those.

RESEARCH_BENCH_PEERS names a Python that has hillclimb and Harbor, for the rows beside them.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PEERS, IMAGE = os.environ.get("RESEARCH_BENCH_PEERS"), os.environ.get("RESEARCH_TEST_IMAGE")
BENCHMARKS = {
    "overhead": [],
    "interfaces": [],
    "scale": [],
    "wide": [],
    "history": [],
    "workspace": [],
    "cluster": [],
    "agent": [],
    "infer_speed": [],
    "climb_overhead": [PEERS] if PEERS else None,
    "bench_harbor": [str(Path(PEERS).with_name("harbor")), "--image", IMAGE] if PEERS and IMAGE else None,
}


def main() -> int:
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        raise SystemExit(f"No benchmark is called {unknown.pop()}. Choose from: {', '.join(BENCHMARKS)}.")
    failures = 0
    with tempfile.NamedTemporaryFile("r") as rows:
        table = "| what | measured | baseline | target |\n|---|---|---|---|\n"
        for name in sys.argv[1:] or BENCHMARKS:
            if (arguments := BENCHMARKS[name]) is None:
                table += f"| {name} | not run: see docs/figures.md for its peer | | |\n"
                continue
            command = [sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments]
            code = subprocess.call(
                command, env=os.environ | {"RESEARCH_BENCH_ROWS": rows.name}, stdout=sys.stderr
            )
            table += rows.read() + f"| {name} | failed | | |\n" * bool(code)
            failures += bool(code)
    print(table, end="")
    return failures


if __name__ == "__main__":
    sys.exit(main())
