"""Real sweeps of changes that do nothing, on a timing workload, while other processes load the machine.

Usage: no_change.py [SWEEPS]. The promise is that at most 5% of sweeps name any winner.
"""

import os
import subprocess
import sys
from collections import Counter

from bench_kit import last_runs, private_home, project
from scipy.stats import binomtest

from research.flows import sweep

WORK = ["python3", "-S", "-c", "sorted(str(i * 7919 % 10007) for i in range(40_000))"]
LOAD = """
import random, time
while True:
    end = time.monotonic() + random.expovariate(3)
    while time.monotonic() < end:
        bytearray(4_000_000)
    time.sleep(random.expovariate(5))
"""
HYPOTHESES = 10

if __name__ == "__main__":
    sweeps = int(sys.argv[1]) if sys.argv[1:] else 40
    tally: Counter[str] = Counter()
    with private_home() as folder:
        load = [
            subprocess.Popen([sys.executable, "-c", LOAD], start_new_session=True)
            for _ in range(os.cpu_count() or 1)
        ]
        try:
            for number in range(sweeps):
                queue = project(folder / str(number), HYPOTHESES, WORK, "wall_s")
                verdicts = sweep(queue)
                tally.update({verdict.verdict for verdict in verdicts})
                tally["runs"] += last_runs(queue)
                intervals = [(v.ci_lower, v.ci_upper) for v in verdicts]
                tally["covered"] += sum(
                    (low is None or low <= 0) and (high is None or high >= 0) for low, high in intervals
                )
        finally:
            for process in load:
                process.kill()
                process.wait()
    agreement = binomtest(tally["winner"], sweeps, 0.05, alternative="greater").pvalue
    print(f"{sweeps} sweeps of {HYPOTHESES}, {tally['runs'] / sweeps:.0f} runs each")
    print(f"with a winner: {tally['winner']} (at a rate of 5%, as many or more has chance {agreement:.2f})")
    print(f"with a loser: {tally['loser']}")
    print(f"intervals that hold zero: {tally['covered'] / sweeps / HYPOTHESES:.1%}")
