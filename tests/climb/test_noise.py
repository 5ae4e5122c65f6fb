"""Quick, seeded versions of benchmarks/climb_noise.py."""

import random
from statistics import fmean

import numpy as np
import pytest

from benchmarks.climb_noise import World, keep_the_best, ours
from research.climb import parameters
from research.stats.lineage import Lineage, LineageStep
from research.workspace.layers import File


def test_pure_noise_rarely_wins():
    assert sum(ours(World(0, 1), seed, 40)[1] == "winner" for seed in range(60)) <= 3


@pytest.mark.parametrize(("noise", "least"), [(2, 2), (0, 0.9)])
def test_it_gains_more_than_keeping_the_best_score(noise, least):
    world, seeds = World(1, noise), range(12 if noise else 40)
    rival = max(fmean(keep_the_best(world, seed, n) for seed in range(200)) for n in (1, 3))
    assert fmean(ours(world, seed)[0] for seed in seeds) >= least * rival


def test_beliefs_are_the_exact_posterior():
    chance = random.Random(0)
    parents = [None, *(chance.randrange(child) for child in range(1, 12))]
    scores = [[chance.gauss(0, 1) for _ in range(chance.randint(1, 3))] for _ in parents]
    lineage = Lineage(parents, scores)
    precision = np.diag([float(len(own)) for own in scores])
    pull = np.array([sum(own) / lineage.noise for own in scores])
    for child, parent in enumerate(parents[1:], 1):
        edge = np.eye(12)[child] - np.eye(12)[parent]
        precision, pull = precision + np.outer(edge, edge) / 0.25, pull - 0.2 * edge / 0.25
    means, sds = zip(*lineage.beliefs(LineageStep(-0.2, 0.5)), strict=True)
    assert means == pytest.approx(np.linalg.solve(precision, pull) * lineage.noise)
    assert sds == pytest.approx(np.sqrt(np.diag(np.linalg.inv(precision))) * lineage.noise)


def test_declarations_as_people_write_them():
    source = (
        b"RATE: float = 0.5  # Tune: {'min': 0, 'max': 1}\r\n"
        b"FAST = True # tune: [true, false]\r\n"
        b'const int size = 8; // tune: {"min": 1, "max": 64, "log": true}\r\n'
        b"BROKEN = 1  # tune: later\r\n"
    )
    files = {"a.py": File("file", source)}
    space = parameters.declared(files)
    assert [(name, each.value) for name, each in space.items()] == [
        ("RATE", 0.5),
        ("FAST", True),
        ("size", 8),
    ]
    values = {name: each.at(0.75) for name, each in space.items()}
    assert values == {"RATE": 0.75, "FAST": False, "size": 23}
    changed = source.replace(b"0.5", b"0.75").replace(b"= True", b"= False").replace(b"= 8", b"= 23")
    assert parameters.with_values(files, values)["a.py"].content == changed


def test_a_streak_of_passes_does_not_beat_a_stated_rate():
    world = World(0, 0, coin=0.9, stated=True)
    assert sum(ours(world, seed, 40)[1] == "winner" for seed in range(40)) <= 2
