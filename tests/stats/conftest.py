import random
import sys

import pytest

from research.stats import Candidate, Measure, Settings, conclude
from research.stats.simulation import drive

SCORE = (Measure("main", "score"),)


def pytest_configure(config):
    """The quick checks of the promises use the benchmark's own noise and objective."""
    sys.path.append(str(config.rootpath / "benchmarks" / "stats"))


@pytest.fixture
def rng():
    return random.Random(0)


@pytest.fixture
def queue():
    def build(size, measures=SCORE, *, start=0, group="shared", **fields):
        return [Candidate(str(number), group, measures, **fields) for number in range(start, start + size)]

    return build


@pytest.fixture
def scores(rng):
    """Runs with normal noise about 100, and the given gain for each candidate id."""
    return lambda gains, sd=1: lambda arm, _: (rng.gauss(100 + gains.get(arm, 0), sd),)


@pytest.fixture
def decide():
    def run_to_the_end(candidates, run, seed=0, **settings):
        finished, _ = drive(candidates, Settings(**settings), run, seed=seed)
        return conclude(finished, Settings(**settings), seed=seed)

    return run_to_the_end
