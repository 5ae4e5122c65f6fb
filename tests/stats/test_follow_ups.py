"""The rounds that follow a win: watching for stalls, other layouts, and held-out input."""

import random
from dataclasses import replace

from research import stats
from research.stats import Candidate, Measure, Observation, Settings, simulate
from research.stats.simulation import drive

TIME = (Measure("s", "wall_s", higher_is_better=False),)


def wins(draw, sweeps, **settings):
    return sum(simulate(draw, 1, seed, **settings).verdicts == ["winner"] for seed in range(sweeps))


def test_watching_takes_the_win_from_a_change_that_stalls_once_in_twenty():
    rng = random.Random(0)

    def draw(arm, _):
        return rng.gauss(0, 1) if arm is None else rng.gauss(1, 1) - 20 * (rng.random() < 0.05)

    assert wins(draw, 150, watch_runs=0) > 40
    assert wins(draw, 150) < 10


def test_stalls_that_both_arms_have_cost_few_wins():
    rng = random.Random(0)

    def draw(arm, _):
        return rng.gauss(0 if arm is None else 4, 1) - 10 * (rng.random() < 0.05)

    assert wins(draw, 100) >= wins(draw, 100, watch_runs=0) - 6


def test_watching_is_counted_apart_and_changes_no_estimate():
    watched, plain = (
        simulate(lambda arm, n: random.Random(f"{arm}{n}").gauss(9 * (arm == 0), 1), 1, watch_runs=runs)
        for runs in (60, 0)
    )
    assert (watched.watch_runs, plain.watch_runs) == (120, 0)
    assert replace(watched, watch_runs=0) == plain


def test_dear_runs_are_watched_within_the_time_and_the_verdict_says_what_is_left():
    def run(arm, planned):
        return (random.Random(f"{arm}{planned.index}").gauss(5 if arm else 10, 0.1),)

    [won], _ = drive([Candidate("a", "g", TIME)], Settings(watch_runs=0), run)
    rounds = stats.next_rounds(
        [replace(won, round_seconds=3)], Settings(), seed=0, first_index=9, watch_for=10
    )
    assert [each.stage for each in rounds] == ["watch"] * 3
    found = stats.conclude([won], Settings(), seed=0)["a"]
    assert (found.outcome, round(found.stall_rate, 2)) == ("winner", 0.45)
    assert found.reason.endswith("A stall in up to 45% of runs is not ruled out.")
    assert (stats.watch_seconds(20, 4), stats.watch_seconds(500, 4)) == (6, 46)


def compiled(gain, luck, seed=0, **settings):
    """Judge a change whose own build gains `luck` by its layout, where other builds gain or lose as much."""
    rng = random.Random(seed)
    by_layout = {None: luck} | {layout: rng.gauss(0, luck) for layout in range(8)}

    def run(arm, planned):
        return (rng.gauss(1 - (gain + by_layout[planned.layout] if arm else 0), 0.002),)

    chosen = Settings(watch_runs=0, **settings)
    [done], _ = drive([Candidate("a", "g", TIME, is_compiled=True)], chosen, run, seed=seed)
    return stats.conclude([done], chosen, seed=0)["a"], len(done.rounds("rebuild"))


def test_a_gain_that_only_one_layout_has_is_no_win():
    assert compiled(0, 0.02, layouts=0)[0].outcome == "winner"
    found = [compiled(0, 0.02, seed)[0] for seed in range(200)]
    assert sum(each.outcome == "winner" for each in found) <= 10
    assert "did not hold over 8 builds" in found[0].reason
    assert found[0].overall.ratio_lower <= 1 <= found[0].overall.ratio_upper


def test_a_small_gain_in_every_layout_wins_and_a_large_one_needs_no_other_build():
    small, large = compiled(0.05, 0.005), compiled(0.5, 0.005)
    assert (small[0].outcome, small[1], large[0].outcome, large[1]) == ("winner", 8, "winner", 0)


def held_out(name, screening_gain, gain, rng):
    def rounds(stage, n, by, level):
        return tuple(
            Observation(i, stage, (rng.gauss(1 - by, 0.002),), ((rng.gauss(1, 0.002),),), level)
            for i in range(n)
        )

    screened = Candidate(name, "g", TIME, rounds("screen", 3, screening_gain, None))
    return Candidate(name, "g", TIME, rounds("confirm", 8, gain, 0.001), screened_as=screened)


def test_held_out_input_has_its_own_luck_which_the_ideas_that_it_reverses_show():
    rng = random.Random(0)
    useless = [held_out(str(n), 0.02, rng.gauss(0, 0.015), rng) for n in range(30)]
    found = stats.conclude([*useless, held_out("real", 0.2, 0.2, rng)], Settings(), seed=0)
    assert [name for name, each in found.items() if each.outcome == "winner"] == ["real"]
    assert sum("luck of this one" in each.reason for each in found.values()) > 5


def test_one_idea_that_overfits_takes_no_other_win_away():
    rng = random.Random(0)
    ideas = [held_out("small", 0.02, 0.02, rng), held_out("overfit", 0.3, -0.5, rng)]
    assert [each.outcome for each in stats.conclude(ideas, Settings(), seed=0).values()] == [
        "winner",
        "loser",
    ]
