"""The curve-fitting problem. A search can overfit the points that score it, so held-out points confirm it."""

import json
import math
import random
from pathlib import Path

from research.climb.problem import Problem

_GRID = 200


def _observed(x: float) -> float:
    return math.sin(9 * x) * math.exp(-x) + 0.8 * x + random.Random(f"{x:.4f}").gauss(0, 0.15)


_KNOWN = [(x, round(_observed(x), 3)) for x in (round((0.0137 + 0.618034 * i) % 1, 4) for i in range(40))]
BASELINE = f"""\
import json
import math

WIDTH = 0.3  # tune: {{"min": 0.005, "max": 0.5, "log": true}}
POWER = 2.0  # tune: {{"min": 0.5, "max": 4}}
KNOWN = {_KNOWN}


def predict(x):
    weights = [math.exp(-((abs(x - known) / WIDTH) ** POWER)) + 1e-12 for known, _ in KNOWN]
    return sum(weight * y for weight, (_, y) in zip(weights, KNOWN)) / sum(weights)


with open("curve.json", "w") as file:
    json.dump([predict(i / {_GRID}) for i in range({_GRID})], file)
"""


def _errors(run_dir: Path, points: range) -> dict[str, float]:
    curve = json.loads((run_dir / "curve.json").read_bytes())
    if len(curve) != _GRID:
        raise ValueError(f"curve.json holds {len(curve)} numbers, not {_GRID}")
    return {str(point): (curve[point] - _observed(point / _GRID)) ** 2 for point in points}


def score(run_dir: Path) -> dict[str, float]:
    return _errors(run_dir, range(0, _GRID, 2))


def held_out(run_dir: Path) -> dict[str, float]:
    return _errors(run_dir, range(1, _GRID, 2))


PROBLEM = Problem(
    "fit-curve",
    score=score,
    holdout=held_out,
    description=f"Predict a smooth function on [0, 1] from these noisy (x, y): {_KNOWN}. curve.json holds the "
    f"predictions at x = i / {_GRID}, for i from 0 to {_GRID - 1}. The score is the mean squared error on a part.",
    output="curve.json",
    higher_is_better=False,
    time_limit_s=10,
    baseline=BASELINE,
)
