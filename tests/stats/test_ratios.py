"""Positive quantities are judged and shown as ratios, and pass rates in points."""

import math
import random
from itertools import cycle

import pytest

from research.climb.objective import combined
from research.stats import Measure, Threshold, simulate
from research.stats.change import Change
from research.stats.metric_kinds import full_marks, is_speed

TIME = Measure("a", "ms", higher_is_better=False)
TIMES = (TIME, Measure("b", "ms", higher_is_better=False))
RATE = Measure("a", "rows_per_s")


@pytest.fixture
def one(queue, decide):
    return lambda measures, run, **settings: decide(queue(1, measures), run, **settings)["0"]


@pytest.mark.parametrize(("time", "words"), [(34.0, "1.7x as fast in"), (1.0, "10x as fast in")])
def test_scenarios_give_their_geometric_mean(one, time, words):
    found = one(TIMES, lambda arm, _: (time if arm else 100.0, 100.0))
    overall, ratio = found.overall, math.sqrt(time / 100)
    assert found.reason.startswith(words)
    assert "geometric mean of 2 scenarios" in found.reason
    assert overall.ratio_lower == overall.ratio == overall.ratio_upper == pytest.approx(ratio)
    assert found.guaranteed_gain == found.gain == overall.mean_diff == pytest.approx(1 - ratio)
    assert overall.mean_treatment - overall.mean_baseline == pytest.approx(overall.mean_diff)
    assert [(e.ci_lower, e.ci_upper) for e in found.effects] == [(time - 100, time - 100), (0, 0)]


def test_screening_gives_the_geometric_mean_too(queue, decide, rng):
    def run(arm, _):
        return (1 if arm == "0" else 100) * rng.gauss(1, 0.01), rng.gauss(100, 1)

    found = decide(queue(8, TIMES), run, confirming=False)["0"]
    assert (found.stage, found.overall.ratio) == ("screen", pytest.approx(0.1, rel=0.03))


def test_a_scenario_that_falls_to_zero_counts_as_its_share(one):
    found = one(TIMES, lambda arm, _: (0.0 if arm else 100.0, 100.0))
    assert (found.outcome, found.gain, found.overall.ratio) == ("winner", 0.5, None)


def test_a_zero_among_positive_values_keeps_the_ratio(one):
    values = cycle([0.0, 10.0, 11.0, 9.0, 10.0])
    found = one((TIME,), lambda arm, _: (next(values) if arm else 80.0,), reps=5)
    assert (found.outcome, found.overall.ratio) == ("winner", pytest.approx(0.1))


@pytest.mark.parametrize("measure", [TIME, RATE])
@pytest.mark.parametrize("size", [1, 6])
@pytest.mark.parametrize("factor", [0, 0.01, 0.2, 1, 30])
def test_every_field_is_possible_and_agrees_with_the_verdict(queue, decide, rng, measure, size, factor):
    def run(arm, _):
        return ((factor if arm == "0" else 1) * rng.lognormvariate(0, 0.5),)

    for seed in range(4):
        for found in decide(queue(size, (measure,)), run, seed).values():
            effect, shown = found.overall, {"winner": 1, "loser": -1}.get(found.outcome, 0) * measure.sign
            assert -effect.mean_baseline <= effect.ci_lower <= effect.mean_diff <= effect.ci_upper
            assert (effect.ci_lower > 0) - (effect.ci_upper < 0) == shown
            assert found.gain == pytest.approx(measure.sign * effect.mean_diff / effect.mean_baseline)
            assert ((found.guaranteed_gain or 0) > 0) == (found.outcome == "winner")
            assert "-" not in found.reason.replace("e-", "")
            if effect.ratio is not None:
                assert effect.ratio == pytest.approx(effect.mean_treatment / effect.mean_baseline)
                assert (effect.ratio_lower > 1) - ((effect.ratio_upper or math.inf) < 1) == shown


@pytest.mark.parametrize("size", [1, 6])
def test_a_change_that_is_usually_faster_but_takes_longer_does_not_win(size):
    """Its geometric mean is 0.79 of the baseline's, and its arithmetic mean 1.4."""
    for seed in range(30):
        rng, times = random.Random(seed), cycle([50, 50, 50, 50, 500])

        def draw(candidate, _, rng=rng, times=times):
            return (next(times) if candidate == 0 else 100) * rng.gauss(1, 0.02)

        assert simulate(draw, size, seed, higher_is_better=False).verdicts[0] != "winner"


def test_a_spike_that_is_left_out_leaves_no_gain_behind(rng):
    def draw(candidate, index):
        return rng.gauss(100, 1) * (100 if candidate is None and index == 2 else 1)

    verdicts = [simulate(draw, 1, seed, higher_is_better=False).verdicts[0] for seed in range(60)]
    assert verdicts.count("winner") <= 4


def test_a_ratio_cancels_a_seed_that_scales_the_work(rng):
    def draw(candidate, index):
        return random.Random(index).lognormvariate(0, 1) * rng.gauss(0.9 if candidate == 0 else 1, 0.005)

    result = simulate(draw, 1, higher_is_better=False)
    assert (result.verdicts, result.reps) == (["winner"], [5])
    assert result.ratios[0][0] < 0.9 < result.ratios[0][1]


def test_pass_rates_are_given_in_points(one):
    passes = cycle([1.0, 0.0, 0.0, 0.0])
    found = one((Measure("a", "ok"),), lambda arm, _: (1.0 if arm else next(passes),), reps=20)
    assert found.reason.startswith("75 points better")
    assert 0 < found.overall.ci_lower < found.overall.ci_upper <= 1


def test_cases_that_pass_or_fail_are_given_in_points(one):
    def run(arm, _):
        return ({str(case): float(case < (45 if arm else 30)) for case in range(60)},)

    assert one((Measure("a", "tests"),), run).reason.startswith("25 points better")


def test_times_by_case_are_a_ratio(one):
    found = one((TIME,), lambda arm, _: ({str(n): 2.0**n * (1 if arm else 3) for n in range(8)},))
    assert found.reason.startswith("3x as fast in 5 fresh rounds of 8 cases")


@pytest.mark.parametrize("tolerance", [Threshold(0.05, relative=True), Threshold(10)])
@pytest.mark.parametrize(("mb", "outcome"), [(210.0, "winner"), (211.0, "loser")])
def test_a_guardrail_keeps_its_meaning(one, tolerance, mb, outcome):
    memory = Measure("a", "mb", higher_is_better=False, primary=False, guardrail=tolerance)
    assert one((TIME, memory), lambda arm, _: (50.0, mb) if arm else (100.0, 200.0)).outcome == outcome


@pytest.mark.parametrize(("share", "is_less"), [(0.45, False), (0.55, True)])
def test_min_effect_is_a_share_of_the_baseline(one, rng, share, is_less):
    measure = Measure("a", "ms", higher_is_better=False, min_effect=Threshold(share, relative=True))
    found = one((measure,), lambda arm, _: (rng.gauss(50 if arm else 100, 0.1),))
    assert ("less than the minEffect" in found.reason) == is_less


@pytest.mark.parametrize(
    ("factors", "words"),
    [
        ((2.1, 1.9, 2.3), "2.1x as fast (1.9x to 2.3x as fast)"),
        ((1 / 6, 1 / 7, 1 / 5), "6x as slow (5x to 7x as slow)"),
        ((1.25, 1 / 1.04, 2), "20% better (4% worse to 2x as fast)"),
        ((2, 1.25, math.inf), "2x as fast (1.25x as fast at worst)"),
    ],
)
def test_words(factors, words):
    assert str(Change("ratio", *map(math.log, factors), sign=-1, is_speed=True)) == words


def test_names_only_choose_words_where_they_are_clear():
    assert all(is_speed(name, higher_is_better=False) for name in ("wall_s", "p99LatencyMs", "time"))
    assert all(is_speed(name, higher_is_better=True) for name in ("rows_per_s", "MB/s", "ops"))
    assert not any(is_speed(name, higher_is_better=False) for name in ("max_rss_mb", "loss", "errors_per_s"))
    assert [full_marks(name, [0.5, 0.9]) for name in ("pass_rate", "loss")] == [1, None]
    assert [full_marks(name, [50, 90]) for name in ("accuracy", "passed")] == [100, None]


def test_a_climb_is_steered_by_the_geometric_mean():
    def score(a, b):
        return combined([(TIMES[0], a, 100), (TIMES[1], b, 100)])

    assert (score(100, 100), score(1, 100), score(50, 200)) == pytest.approx((1, 0.1, 1))
    assert score(0, 50) < score(0, 100) < score(1, 100)
