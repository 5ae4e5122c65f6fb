import json
import random
from dataclasses import asdict

import pytest

from research.stats import Measure, Settings, Threshold, conclude
from research.stats.simulation import drive

TIME = Measure("main", "ms", higher_is_better=False)
SCENARIOS = (Measure("big", "rows"), Measure("small", "rows"))


def memory(tolerance):
    return Measure("main", "mb", higher_is_better=False, primary=False, guardrail=tolerance)


def by_case(effect, noise=0.0, count=60):
    """Cases differ a lot among themselves. `effect(case)` is what candidate 0 adds to one."""
    rng = random.Random(1)
    return lambda arm, _: (
        {f"c{case}": 10 * case + rng.gauss(0, noise) + (arm == "0") * effect(case) for case in range(count)},
    )


def test_lower_is_better_keeps_the_sign_of_the_metric(queue, scores, decide):
    found = decide(queue(1, (TIME,)), scores({"0": -20}))["0"]
    effect = found.overall
    assert (found.outcome, found.stage, effect.n) == ("winner", "confirm", 5)
    assert effect.ci_lower < effect.bootstrap_ci[0] < effect.mean_diff < effect.ci_upper < 0
    assert effect.mean_diff == pytest.approx(effect.mean_treatment - effect.mean_baseline)
    assert effect.cohens_d < -5
    assert 0.15 < found.guaranteed_gain < found.gain < 0.22
    assert found.reason.startswith(f"{found.gain:.0%} better")


def test_the_adjusted_p_value_agrees_with_the_verdict(queue, scores, decide):
    found = decide(queue(40), scores({str(n): (n - 20) / 8 for n in range(40)}), screening=False)
    assert {conclusion.outcome for conclusion in found.values()} == {"winner", "neutral", "loser"}
    for conclusion in found.values():
        assert (conclusion.q_value < 0.05) == (conclusion.outcome != "neutral")


def test_a_verdict_that_is_no_win_says_what_is_still_possible(queue, scores, decide):
    for size, outcome in (1, "neutral"), (20, "screened-out"):
        found = decide(queue(size), scores({}))["0"]
        assert found.outcome == outcome
        assert "% is still possible" in found.reason


def test_a_constant_holds_for_this_seed_and_input_only(queue, decide):
    found = decide(queue(1), lambda arm, _: (2.0 if arm else 1.0,))["0"]
    assert found.outcome == "winner"
    assert "this seed and input only" in found.reason
    assert found.overall.cohens_d is None


def test_a_win_below_the_min_effect_says_so(queue, scores, decide):
    measures = (Measure("main", "score", min_effect=Threshold(0.5, relative=True)),)
    assert "less than the minEffect of 50%" in decide(queue(1, measures), scores({"0": 9}))["0"].reason


@pytest.mark.parametrize("values", [(0.0, 0.0, 0.0), (0.0, 1.0, -1.0)])
def test_every_number_is_defined_or_none_at_every_point(queue, rng, values):
    measures = (*SCENARIOS, memory(Threshold(0.1, relative=True)))
    for budget in range(0, 80, 4):
        candidates, _ = drive(
            queue(6, measures), Settings(), lambda *_: tuple(rng.choices(values, k=3)), max_runs=budget
        )
        for found in conclude(candidates, Settings(), seed=0).values():
            json.dumps(asdict(found), allow_nan=False)
            assert found.reason.endswith(".")


@pytest.mark.parametrize(
    ("extra_mb", "sd", "outcome"), [(0, 1, "winner"), (30, 1, "loser"), (0, 60, "insufficient-data")]
)
def test_a_guardrail_must_be_shown_to_hold(queue, rng, decide, extra_mb, sd, outcome):
    def run(arm, _):
        return rng.gauss(50 if arm else 100, 1), rng.gauss(200 + bool(arm) * extra_mb, sd)

    found = decide(queue(1, (TIME, memory(Threshold(0.05, relative=True)))), run, max_reps=12)["0"]
    assert found.outcome == outcome
    assert ("guardrail of 5% on mb" in found.reason) == (outcome != "winner")


def test_an_unchanged_guardrail_passes_at_a_tolerance_of_zero(queue, rng, decide):
    found = decide(
        queue(1, (TIME, memory(Threshold(0)))), lambda arm, _: (rng.gauss(5 if arm else 9, 0.1), 1.0)
    )
    assert (found["0"].outcome, found["0"].overall.n) == ("winner", 5)


def test_an_extra_metric_changes_nothing(queue, decide):
    def sweep(measures):
        ours, extra = random.Random(0), random.Random(1)

        def run(arm, _):
            return (ours.gauss(98 if arm == "0" else 100, 1), extra.gauss(0, 1e6))[: len(measures)]

        return [(c.outcome, c.overall, c.q_value) for c in decide(queue(12, measures), run).values()]

    assert sweep((TIME,)) == sweep((TIME, memory(None)))


@pytest.mark.parametrize("size", [1, 12])
@pytest.mark.parametrize(
    ("big", "small", "outcome"), [(1, 1.2, "winner"), (1.5, 0.9, "neutral"), (1.05, 0.5, "loser")]
)
def test_scenarios_combine_free_of_scale(queue, rng, decide, size, big, small, outcome):
    def run(arm, _):
        factors = (big, small) if arm == "0" else (1, 1)
        return 1e9 * rng.gauss(factors[0], 0.01), 1e-3 * rng.gauss(factors[1], 0.01)

    found = decide(queue(size, SCENARIOS), run)["0"]
    assert found.outcome == outcome
    assert ("shown worse for rows in small" in found.reason) == (outcome == "neutral")
    assert found.effects[1].mean_diff == pytest.approx(1e-3 * (small - 1), rel=0.2)
    assert found.overall.n == found.effects[0].n


def test_a_large_gain_does_not_outrun_a_mild_loss_in_another_scenario(queue, rng, decide):
    def run(arm, _):
        return rng.gauss(200 if arm else 100, 1), rng.gauss(98 if arm else 100, 1)

    assert sum(decide(queue(1, SCENARIOS), run, seed)["0"].outcome == "winner" for seed in range(100)) <= 10


@pytest.mark.parametrize("noise", [0, 1])
def test_cases_are_paired_and_split(queue, decide, noise):
    found = decide(queue(8), by_case(lambda case: 1 + case % 2, noise))["0"]
    assert found.outcome == "winner"
    assert "of 40 cases" in found.reason


def test_a_gain_on_the_screening_cases_alone_does_not_win(queue, decide):
    def promising(case):
        screened = decide(queue(1), by_case(lambda other: other == case, count=12), confirming=False)
        return screened["0"].promising

    fitted = set(filter(promising, range(12)))
    assert len(fitted) == 4
    assert decide(queue(8), by_case(fitted.__contains__, count=12))["0"].outcome == "neutral"


def test_repeating_the_same_cases_does_not_turn_luck_into_a_win(queue, decide):
    found = [
        decide(queue(1), by_case(lambda case, seed=seed: random.Random(100 * seed + case).gauss(0, 1)))["0"]
        for seed in range(60)
    ]
    assert sum(conclusion.outcome == "winner" for conclusion in found) <= 4
    assert {conclusion.overall.n for conclusion in found} == {5}
