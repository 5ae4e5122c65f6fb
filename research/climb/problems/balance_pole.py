"""The pole-balancing problem. Its scores are noisy, since the scorer draws new gusts each time."""

import json
import math
import random
from pathlib import Path

from research.climb.problem import Problem

_EPISODES, _STEPS, _DT = 6, 400, 0.02
_NAMES = ("position", "velocity", "angle", "spin")
BASELINE = """\
import json

POSITION = 0.0  # tune: {"min": 0, "max": 6}
VELOCITY = 0.0  # tune: {"min": 0, "max": 8}
ANGLE = 15.0  # tune: {"min": 10, "max": 80}
SPIN = 0.5  # tune: {"min": 0, "max": 16}

with open("gains.json", "w") as file:
    json.dump({"position": POSITION, "velocity": VELOCITY, "angle": ANGLE, "spin": SPIN}, file)
"""


def _episode(gains: list[float], chance: random.Random) -> float:
    x, velocity, angle, spin = 0.0, 0.0, chance.gauss(0, 0.05), 0.0
    for step in range(_STEPS):
        wanted = sum(gain * value for gain, value in zip(gains, (x, velocity, angle, spin), strict=True))
        push = max(-6.0, min(6.0, wanted))
        spin += _DT * (9.8 * math.sin(angle) - push * math.cos(angle) + chance.gauss(0, 7))
        velocity += _DT * push
        angle, x = angle + _DT * spin, x + _DT * velocity
        if abs(angle) > 0.6 or abs(x) > 2:
            return step * _DT
    return _STEPS * _DT


def score(run_dir: Path) -> float:
    given = json.loads((run_dir / "gains.json").read_bytes())
    gains, chance = [float(given[name]) for name in _NAMES], random.Random()
    if not all(map(math.isfinite, gains)):
        raise ValueError("every gain must be finite")
    return sum(_episode(gains, chance) for _ in range(_EPISODES)) / _EPISODES


PROBLEM = Problem(
    "balance-pole",
    score=score,
    description="Keep a 1 m pole upright on a cart, in gusts. The cart's acceleration, at most 6 m/s², is the sum of "
    "each gain times its state. gains.json holds the gains for position, velocity, angle and spin. The score is the "
    "mean time, up to 8 s, until the pole leans 0.6 rad or the cart is 2 m away.",
    output="gains.json",
    time_limit_s=10,
    baseline=BASELINE,
)
