import math
import random
import subprocess
import sys
from itertools import count

import pytest

from research.stats import Threshold, simulate


def gains_of(gains, seed=0, scale=1.0, shift=0.0):
    rng = random.Random(seed)
    return lambda candidate, _: scale * (shift + rng.gauss(gains.get(candidate, 0), 1))


def test_it_reports_every_candidate_and_counts_every_run():
    calls, draw = [], gains_of({3: 8, 4: -8})
    result = simulate(lambda *call: calls.append(call) or draw(*call), 20)
    assert (result.verdicts[3], result.verdicts[4]) == ("winner", "loser")
    assert len(result.verdicts) == len(result.intervals) == 20
    assert result.runs + result.watch_runs == len(calls)
    assert [index for _, index in calls] == sorted(index for _, index in calls)
    assert simulate(gains_of({3: 8, 4: -8}), 20) == result


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, -500), (1e-9, 1e4)])
def test_the_unit_does_not_matter(scale, shift):
    plain = simulate(gains_of({0: 2, 1: 3}), 20)
    scaled = simulate(gains_of({0: 2, 1: 3}, scale=scale, shift=shift), 20)
    assert (scaled.verdicts, scaled.runs) == (plain.verdicts, plain.runs)
    assert scaled.intervals[0] == pytest.approx([scale * bound for bound in plain.intervals[0]])


@pytest.mark.parametrize(("value", "verdict"), [(42.0, "neutral"), (42.1, "winner"), (41.0, "loser")])
def test_a_constant_takes_the_fewest_runs(value, verdict):
    result = simulate(lambda candidate, _: 42.0 if candidate is None else value, 1)
    assert (result.verdicts, result.runs) == ([verdict], 10)


def test_a_queue_of_constants_is_screened_in_two_runs_each():
    result = simulate(lambda candidate, _: 42 + {0: 1e-3, 1: 1e3}.get(candidate, 0), 20)
    assert result.verdicts == ["winner"] * 2 + ["screened-out"] * 18
    assert result.reps == [6] * 2 + [2] * 18


def test_five_passes_in_a_row_do_not_prove_that_a_pass_rate_is_unchanged():
    lower, upper = simulate(lambda *_: 1.0, 1).intervals[0]
    assert lower < -0.3 < 0.3 < upper


@pytest.mark.parametrize("noise", [0, 1])
def test_a_wild_candidate_hides_no_quiet_winner(rng, noise):
    def draw(candidate, _):
        return rng.gauss(0, 500) if candidate == 1 else rng.gauss(3 * (candidate == 0), noise)

    verdicts = [simulate(draw, 20, seed).verdicts for seed in range(30)]
    assert sum(sweep[0] == "winner" for sweep in verdicts) >= 28
    assert sum(sweep[1] == "winner" for sweep in verdicts) <= 2


def test_large_gains_in_skewed_timings_take_about_the_fewest_runs(rng):
    factors = {0: 0.2, 1: 0.5, 2: 0.8, 3: 3.0}
    result = simulate(lambda candidate, _: -factors.get(candidate, 1) * (1 + rng.expovariate(100)), 12)
    assert result.verdicts[:4] == ["winner"] * 3 + ["loser"]
    assert max(result.reps[:4]) <= 8


def test_a_baseline_spike_delays_a_clear_win_by_one_round(rng):
    result = simulate(lambda arm, index: rng.gauss(20 if arm == 0 else -900 * (index == 2), 1), 1)
    assert (result.verdicts, result.reps) == (["winner"], [6])


def test_a_spike_in_its_first_run_does_not_drop_a_winner(rng):
    result = simulate(lambda arm, index: rng.gauss((arm == 0) * (-20 if index == 0 else 20), 1), 20)
    assert result.verdicts[0] == "winner"


def test_steady_drift_alone_never_wins():
    for seed in range(100):
        clock = count()
        assert simulate(lambda *_, clock=clock: next(clock), 1, seed).verdicts == ["neutral"]


def test_pairing_cancels_what_the_seed_does(rng):
    result = simulate(
        lambda arm, index: random.Random(index).gauss(0, 1000) + rng.gauss(9 * (arm == 0), 1), 20
    )
    assert result.verdicts[0] == "winner"
    assert result.reps[0] <= 8


@pytest.mark.parametrize("size", [1, 10])
def test_min_effect_buys_the_runs_for_a_small_gain(size):
    def wins(**settings):
        sweeps = (simulate(gains_of({0: 0.8}, seed, shift=100), size, seed, **settings) for seed in range(20))
        return sum(sweep.verdicts[0] == "winner" for sweep in sweeps)

    assert wins() < 17 <= wins(min_effect=Threshold(0.008, relative=True))


def test_min_effect_is_ruled_out_or_left_open():
    settled = simulate(gains_of({}), 1, min_effect=1.0)
    assert settled.verdicts == ["neutral"]
    assert settled.intervals[0][1] < 1
    cut_short = simulate(gains_of({}), 1, min_effect=0.05, max_reps=12)
    assert (cut_short.verdicts, cut_short.reps) == (["insufficient-data"], [12])


@pytest.mark.parametrize(
    ("reps", "verdict"), [(1, "insufficient-data"), (4, "insufficient-data"), (9, "winner")]
)
def test_fixed_reps(reps, verdict):
    result = simulate(gains_of({0: 50}), 1, reps=reps)
    assert (result.verdicts, result.reps) == ([verdict], [reps])
    assert (result.intervals[0][0] > 0) == (verdict == "winner")


@pytest.mark.parametrize("size", [3, 20])
def test_top_k_confirms_only_the_best(size):
    result = simulate(gains_of({0: 30, 1: 90, 2: 60}), size, top_k=2)
    assert result.verdicts[:3] == ["screened-out", "winner", "winner"]


def test_a_candidate_that_never_ran_has_an_unbounded_interval():
    assert simulate(gains_of({}), 2, max_runs=0).intervals == [(-math.inf, math.inf)] * 2
    assert simulate(gains_of({}), 0).verdicts == []


@pytest.mark.parametrize(
    "settings", [{"alpha": 0}, {"alpha": 5}, {"reps": 0}, {"max_reps": -1}, {"top_k": 0}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        simulate(gains_of({}), 1, **settings)


def test_a_draw_must_be_finite():
    with pytest.raises(ValueError, match="nan"):
        simulate(lambda *_: math.nan, 1)


def test_importing_does_not_load_scipy():
    code = "import sys, research.stats; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("size", [2, 20])
def test_an_absurd_value_does_not_stop_the_sweep(rng, size):
    result = simulate(lambda arm, _: 1.7e308 if arm == 0 else rng.gauss(30 * (arm == 1), 1), size)
    assert result.verdicts[:2] == ["winner"] * 2
