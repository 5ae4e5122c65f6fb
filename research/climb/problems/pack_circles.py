"""The circle-packing problem, whose scores repeat exactly."""

import json
import math
from itertools import combinations
from pathlib import Path

from research.climb.problem import Problem

CIRCLES = 26
_TOLERANCE = 1e-9
BASELINE = """\
import json
import math

STEPS = 5  # tune: {"min": 1, "max": 150, "log": true}
PUSH = 0.05  # tune: {"min": 0.02, "max": 1.0, "log": true}
REACH = 0.12  # tune: {"min": 0.1, "max": 0.26}
MARGIN = 0.04  # tune: {"min": 0.02, "max": 0.12}

# Spread the centres, push close ones apart, and then give each circle the room that it has.
points = [[(i + 0.5) / 26, (0.5 + 0.618034 * i) % 1] for i in range(26)]
for _ in range(STEPS):
    for point in points:
        for other in points:
            gap = math.dist(point, other)
            if 0 < gap < REACH:
                point[:] = [p + PUSH * (REACH - gap) * (p - o) / gap for p, o in zip(point, other)]
        point[:] = [min(max(p, MARGIN), 1 - MARGIN) for p in point]

circles = []
for x, y in points:
    nearest = sorted(math.dist((x, y), other) for other in points)[1]
    circles.append([x, y, min(x, y, 1 - x, 1 - y, nearest / 2)])
with open("circles.json", "w") as file:
    json.dump(circles, file)
"""


def score(run_dir: Path) -> float:
    circles = [tuple(map(float, circle)) for circle in json.loads((run_dir / "circles.json").read_bytes())]
    if len(circles) != CIRCLES:
        raise ValueError(f"there are {len(circles)} circles, not {CIRCLES}")
    for x, y, r in circles:
        if not all(0 <= r <= room + _TOLERANCE for room in (x, y, 1 - x, 1 - y)):
            raise ValueError(f"the circle at {x}, {y} leaves the square")
    for one, other in combinations(circles, 2):
        if math.dist(one[:2], other[:2]) < one[2] + other[2] - _TOLERANCE:
            raise ValueError(f"the circles at {one[:2]} and {other[:2]} overlap")
    return sum(r for _, _, r in circles)


PROBLEM = Problem(
    "pack-circles",
    score=score,
    description=f"Place {CIRCLES} circles in the unit square, without overlap, with the largest sum of radii. "
    "circles.json holds a list of [x, y, radius].",
    output="circles.json",
    time_limit_s=10,
    baseline=BASELINE,
)
