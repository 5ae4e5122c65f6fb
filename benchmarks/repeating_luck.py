"""Real sweeps of useless ideas whose luck repeats: on one input, and in a change that stalls now and then.

Usage: repeating_luck.py [SWEEPS]
"""

import sys
from pathlib import Path

from bench_kit import figure, private_home, project

from research.flows import sweep

# Each idea has its own fixed luck on each input, four times the noise of a run.
_LUCKY = """
draw() { echo "$@" | sha256sum | cut -c1-12 | sed 's/../0x& + /g; s/$/ -765/'; }
echo "{\\"score\\": $((50000 + ${N:+4 * ($(draw $N $0)) +} $(draw $N $RESEARCH_SEED)))}"
"""
# The change usually sleeps half as long, and on average just as long.
_STALLING = """
if [ -z "$N" ]; then sleep 0.02; elif [ $((RESEARCH_SEED % 20)) = 0 ]; then sleep 0.21; else sleep 0.01; fi
"""


def winners(queue: Path, **options: int) -> int:
    return sum(verdict.verdict == "winner" for verdict in sweep(queue, **options))


if __name__ == "__main__":
    sweeps = int(sys.argv[1]) if sys.argv[1:] else 10
    with private_home() as folder:
        plain, held_out, unwatched, watched = [], [], 0, 0
        for n in range(sweeps):
            command = ["sh", "-c", _LUCKY, f"validation-{n}"]
            holdout = {"scenarios": [{"id": "test", "command": ["sh", "-c", _LUCKY, f"test-{n}"]}]}
            plain.append(winners(project(folder / f"plain-{n}", 100, command), watch_runs=0))
            held_out.append(
                winners(project(folder / f"held-{n}", 100, command, holdout=holdout), watch_runs=0)
            )
            stalling = ["sh", "-c", _STALLING]
            watched += winners(project(folder / f"watched-{n}", 1, stalling, "wall_s"))
            unwatched += winners(project(folder / f"unwatched-{n}", 1, stalling, "wall_s"), watch_runs=0)
    figure(
        f"winners in {sweeps} sweeps of 100 lucky ideas, with `holdout`", str(held_out), f"{plain} without"
    )
    figure(f"wins of a stalling change in {sweeps} sweeps", str(watched), f"{unwatched} with --watch-runs 0")
