"""Quick, seeded versions of the benchmark. The limits allow for the error of a few hundred sweeps."""

import random

import numpy as np
import pytest
from fixed_design import DesignSearch
from noises import NORMAL, POSITIVE, PROMISED
from scipy.special import stdtr
from sweeps import tally

from research.stats import simulate
from research.stats.interval import look_level
from research.stats.levels import attempt_factor


@pytest.mark.parametrize("noise", PROMISED, ids=lambda noise: noise.name)
def test_useless_changes_rarely_win_and_intervals_cover(noise):
    small = tally(noise, (), 3, 250)
    mixed = tally(noise, (min(2, noise.largest_effect),) * 2, 20, 50)
    sweeps = small.sweeps + mixed.sweeps
    assert (small.false_winners + mixed.false_winners) / sweeps <= 0.05
    assert (small.false_losers + mixed.false_losers) / sweeps <= 0.05
    assert small.covered / small.intervals >= 0.95
    assert mixed.covered / mixed.intervals >= 0.95
    assert small.contradictions == mixed.contradictions == 0
    assert mixed.power >= 0.85


@pytest.mark.parametrize("noise", POSITIVE, ids=lambda noise: noise.name)
def test_ratios_keep_the_promises(noise):
    useless = tally(noise, (), 3, 120)
    fivefold = tally(noise, (noise.level * (4 if noise.sign > 0 else 0.8) / noise.unit,), 1, 40)
    assert max(useless.false_winners, useless.false_losers) <= 0.07 * useless.sweeps
    assert useless.ratios_covered + fivefold.ratios_covered >= 0.95 * (useless.ratios + fivefold.ratios) > 300
    assert useless.contradictions == fivefold.contradictions == 0
    assert fivefold.power >= 0.85


def test_a_thousand_candidates():
    result = tally(NORMAL, (3,) * 5, 1000, 5)
    assert result.false_winners <= 1
    assert result.power >= 0.9
    assert result.mean_runs < 2600


def test_it_is_cheaper_than_the_tuned_fixed_designs():
    real, size = (2, 2, 2), 50
    ours = tally(NORMAL, real, size, 150)
    usual, shared = (
        DesignSearch(NORMAL, real, size, shared=way).cheapest(ours.power) for way in (False, True)
    )
    assert ours.power >= 0.9
    assert usual.runs / ours.mean_runs >= 3
    assert shared.runs / ours.mean_runs >= 1.3


@pytest.mark.parametrize("level", [0.025, 0.002])
@pytest.mark.parametrize("ratio", [1, 3, 100])
def test_looking_after_every_round_keeps_the_level(level, ratio):
    rng, n = np.random.default_rng(0), np.arange(5, 41)
    ours, theirs = rng.normal(0, ratio, (100_000, 40)), rng.normal(0, 1, (100_000, 40))

    def moments(values):
        means = values.cumsum(axis=1)[:, 4:] / n
        return means, ((values**2).cumsum(axis=1)[:, 4:] - n * means**2) / (n - 1)

    (gain, paired), (_, one), (_, other) = map(moments, (ours - theirs, ours, theirs))
    near = (gain / np.sqrt(np.minimum(paired, one + other) / n)).max(axis=1) > 2.5
    gain, paired, one, other = gain[near], paired[near], one[near], other[near]
    df = (n - 1) * (one + other) ** 2 / (one**2 + other**2)
    p = np.minimum(stdtr(n - 1, -gain / np.sqrt(paired / n)), stdtr(df, -gain / np.sqrt((one + other) / n)))
    crossed = (p < [look_level(level, rounds) for rounds in n]).any(axis=1).sum() / len(ours)
    assert level / 3 < crossed <= level


def test_all_attempts_together_cost_at_most_twice_the_first():
    assert sum(map(attempt_factor, range(1, 10_000))) < 2


def test_thirty_nights_of_a_useless_queue(rng):
    def ever_wins():
        nights = (simulate(lambda *_: rng.gauss(0, 1), 1, night, attempt=night) for night in range(1, 31))
        return any("winner" in night.verdicts for night in nights)

    assert sum(ever_wins() for _ in range(100)) <= 10


def test_a_fifth_attempt_still_finds_a_real_gain():
    assert tally(NORMAL, (2,), 1, 100, attempt=5).power >= 0.95


@pytest.mark.parametrize(("real", "power"), [((2,) * 20, 0.88), ((2,) * 12, 0.75), (range(3, 103, 5), 0.98)])
def test_a_queue_of_mostly_real_gains(real, power):
    assert tally(NORMAL, real, 20, 25).power >= power


def test_a_stall_that_was_seen_blocks_the_win():
    """The change is usually better, but its rare stalls leave the mean unchanged."""
    rng, seen, wins = random.Random(0), 0, 0
    for seed in range(100):
        stalls = []

        def draw(candidate, _, stalls=stalls):
            if candidate != 0:
                return rng.gauss(0, 1)
            stalls.append(rng.random() < 0.15)
            return rng.gauss(6, 1) - 40 * stalls[-1]

        verdict = simulate(draw, 6, seed, max_reps=20).verdicts[0]
        seen += any(stalls)
        wins += any(stalls) and verdict == "winner"
    assert seen > 40
    assert wins <= 3
