import pytest
from noises import NORMAL
from sweeps import tally

from research.stats import Settings, Threshold, assess_noise, forecast


@pytest.fixture
def noise(rng):
    return assess_noise([(rng.gauss(100, 1), rng.gauss(100, 1)) for _ in range(200)])


@pytest.mark.parametrize(("size", "real"), [(1, 1), (100, 2)])
def test_the_forecast_agrees_with_sweeps(noise, size, real):
    expected = forecast(noise, size, Settings())
    actual = tally(NORMAL, (expected.detectable,) * real, size, 100)
    assert expected.reps_low <= actual.mean_runs <= expected.reps_high
    assert 0.75 <= actual.power <= 0.99


def test_a_min_effect_costs_runs_and_finds_less(noise):
    plain = forecast(noise, 3, Settings())
    careful = forecast(noise, 3, Settings(), min_effect=Threshold(0.008, relative=True))
    assert careful.detectable_at_limit <= careful.detectable < plain.detectable
    assert careful.reps_typical > plain.reps_typical


def test_a_constant_needs_the_fewest_runs():
    expected = forecast(assess_noise([(3, 3)] * 5), 1, Settings())
    assert (expected.detectable, expected.reps_high) == (0, 10)


def test_too_few_reps_detect_nothing(noise):
    assert forecast(noise, 1, Settings(reps=3)).detectable is None
