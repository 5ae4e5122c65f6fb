from dataclasses import replace

import pytest

from research.stats import Measure, Settings, conclude, next_rounds
from research.stats.rounds import BLOCK
from research.stats.simulation import drive

DEFAULT = Settings()


def outcomes(candidates, settings=DEFAULT):
    return {name: found.outcome for name, found in conclude(candidates, settings, seed=0).items()}


def unfinished(candidates):
    found = outcomes(candidates)
    return [candidate for candidate in candidates if found[candidate.id] == "insufficient-data"]


def test_rounds_are_bounded_seeded_and_within_one_group(queue):
    candidates = queue(100) + queue(30, start=100, group="other")
    rounds = next_rounds(candidates, DEFAULT, seed=3, first_index=7)
    groups = {candidate.id: candidate.group for candidate in candidates}
    assert rounds == next_rounds(candidates, DEFAULT, seed=3, first_index=7)
    assert rounds != next_rounds(candidates, DEFAULT, seed=4, first_index=7)
    assert [planned.index for planned in rounds] == list(range(7, 7 + len(rounds)))
    assert len({planned.seed for planned in rounds}) == len(rounds)
    assert sorted(arm for planned in rounds for arm in planned.arms if arm) == sorted(groups)
    for planned in rounds:
        assert 0 <= planned.seed < 2**31
        assert 1 <= planned.arms.count(None) <= 2
        assert len(planned.arms) <= BLOCK + 2
        assert {groups[arm] for arm in planned.arms if arm} == {planned.group}


def test_confirmation_rounds_have_one_baseline_and_are_mirrored(queue):
    rounds = next_rounds(queue(4), DEFAULT, seed=0, first_index=0)
    assert [(planned.stage, planned.arms.count(None)) for planned in rounds] == [("confirm", 1)] * 5
    assert rounds[3].arms == rounds[0].arms[::-1]
    assert len({planned.arms for planned in rounds}) > 2


def test_the_error_rate_is_shared_across_groups(queue):
    candidates = [queue(1, start=number, group=str(number))[0] for number in range(10)]
    rounds = next_rounds(candidates, DEFAULT, seed=0, first_index=0)
    levels = {name: level for planned in rounds for name, level in planned.levels.items()}
    assert len(levels) == 10
    assert sum(levels.values()) <= DEFAULT.alpha


def test_a_winner_hands_its_share_on(queue, scores):
    finished, _ = drive(queue(4), DEFAULT, scores({"0": 50, "1": 50, "2": 50, "3": 1}))
    slow = finished[3].observations
    assert slow[-1].level > 2 * slow[0].level


@pytest.mark.parametrize("cost", [1, 3])
@pytest.mark.parametrize("size", [1, 4, 30])
def test_no_budget_is_ever_exceeded(queue, scores, size, cost):
    for budget in range(0, 130, 7):
        _, runs = drive(queue(size, cost=cost), DEFAULT, scores({"0": 2, "1": -9}), max_runs=budget)
        assert runs <= budget
        assert (runs > 0) == (budget >= 2 * cost)


def test_ninety_runs_a_night_work_through_a_hundred_ideas(queue, scores):
    real = {str(number): 4 for number in range(5, 100, 15)}
    left, settled, run = queue(100), {}, scores(real)
    for night in range(7):
        left, _ = drive(left, DEFAULT, run, seed=night, first_index=100 * night, max_runs=90)
        settled |= outcomes(left)
        if night == 0:
            assert 15 <= sum(bool(candidate.observations) for candidate in left) <= 35
            assert settled["5"] == "winner"
        left = unfinished(left)
    assert not left
    winners = {name for name, outcome in settled.items() if outcome == "winner"}
    assert winners >= set(real)
    assert len(winners) <= len(real) + 1


def test_a_tiny_budget_gets_there_in_the_end(queue, scores):
    left, run = queue(1), scores({"0": 30})
    for night in range(3):
        left, _ = drive(left, DEFAULT, run, first_index=10 * night, max_runs=4)
    assert outcomes(left) == {"0": "winner"}


def test_one_idea_a_night_gets_only_its_part_of_the_error_rate(queue):
    first, *_ = next_rounds(queue(100), DEFAULT, seed=0, first_index=0, runs_left=16)
    assert sum(first.levels.values()) <= DEFAULT.alpha / 100


def test_resuming_without_its_mates_does_not_raise_a_level(queue, scores):
    started, _ = drive(queue(4), DEFAULT, scores({"0": 0.7}), max_runs=25)
    [resumed], _ = drive(started[:1], DEFAULT, scores({"0": 0.7}), first_index=5)
    assert len(resumed.observations) > 5
    assert {seen.level for seen in resumed.observations} == {started[0].level}


def test_resumed_and_new_candidates_share_one_error_rate(queue, scores):
    run = scores({"0": 1, "1": 1})
    started, _ = drive(queue(2), DEFAULT, run, max_runs=15)
    assert len(unfinished(started)) == 2
    finished, _ = drive(started + queue(2, start=2), DEFAULT, run, first_index=5)
    shares = [min(seen.level for seen in candidate.observations) for candidate in finished]
    assert sum(shares) <= DEFAULT.alpha
    assert min(shares) > DEFAULT.alpha / 10


def test_a_verdict_does_not_depend_on_who_else_is_passed(queue, scores):
    finished, _ = drive(queue(20), DEFAULT, scores({"0": 3, "1": 2}))
    assert conclude(finished[:1], DEFAULT, seed=0)["0"] == conclude(finished, DEFAULT, seed=0)["0"]


@pytest.mark.parametrize("size", [2, 20])
def test_validation_continues_from_a_screen(queue, scores, size):
    screening, run = Settings(confirming=False), scores({"0": 9})
    screened, _ = drive(queue(size), screening, run)
    found = conclude(screened, screening, seed=0)
    assert (found["0"].outcome, found["0"].promising, found["0"].stage) == (
        "insufficient-data",
        True,
        "screen",
    )
    assert (found["1"].outcome, found["1"].promising) == ("screened-out", False)
    finished, _ = drive(screened, DEFAULT, run, first_index=100)
    assert [c.rounds("screen") for c in finished] == [c.rounds("screen") for c in screened]
    assert len(finished[0].rounds("confirm")) >= 5
    assert outcomes(finished)["0"] == "winner"


def test_without_screening_everyone_is_tested_both_ways(queue, scores, decide):
    found = decide(queue(8), scores({"0": 3, "1": -3}), screening=False)
    assert [conclusion.outcome for conclusion in found.values()] == ["winner", "loser"] + ["neutral"] * 6


def test_a_stopped_candidate_gets_no_runs_and_keeps_its_share(queue, scores):
    started, _ = drive(queue(4), DEFAULT, scores({"0": 50, "1": 0.7}), max_runs=25)
    started[0] = replace(started[0], stopped=True)
    rounds = next_rounds(started, DEFAULT, seed=0, first_index=5)
    assert "0" not in {arm for planned in rounds for arm in planned.arms}
    assert rounds[0].levels["1"] == started[1].level
    assert outcomes(started)["0"] == "insufficient-data"


def test_candidates_of_one_group_may_have_different_measures(queue, rng, decide):
    by_time = queue(10, (Measure("main", "time", higher_is_better=False),), start=10)
    found = decide(queue(10) + by_time, lambda arm, _: (rng.gauss({"0": 20, "10": -20}.get(arm, 0), 1),))
    assert [name for name, conclusion in found.items() if conclusion.outcome == "winner"] == ["0", "10"]
