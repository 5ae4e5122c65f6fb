import math

import pytest

from research.stats import assess_noise


def pairs(rng, level=lambda _: 100, count=40):
    return [(rng.gauss(shared, 1), rng.gauss(shared, 1)) for shared in map(level, range(count))]


def test_plain_noise(rng):
    noise = assess_noise(pairs(rng))
    assert (noise.mean, noise.sd, noise.paired_sd) == pytest.approx((100, 1, 1), abs=0.35)
    assert not any((noise.constant, noise.drifts, noise.pairing_helps, noise.spikes))


def test_a_workload_that_honours_the_seed(rng):
    noise = assess_noise(pairs(rng, lambda _: rng.gauss(100, 10)))
    assert noise.pairing_helps
    assert noise.paired_sd < noise.sd / 4
    assert not noise.drifts


def test_drift_is_not_taken_for_the_seed(rng):
    noise = assess_noise(pairs(rng, lambda index: 100 + index))
    assert noise.drifts
    assert noise.drift == pytest.approx(39, abs=2)
    assert not noise.pairing_helps


def test_a_spike(rng):
    noise = assess_noise([*pairs(rng), (100, 150)])
    assert noise.spikes == pytest.approx([50], abs=1)
    assert noise.usual_sd < 1.5 < noise.paired_sd


def test_a_constant():
    noise = assess_noise([(0.1, 0.1)] * 5)
    assert noise.constant
    assert not any((noise.drifts, noise.pairing_helps, noise.spikes))


@pytest.mark.parametrize(("values", "message"), [([(1, 2)], "at least 3"), ([(1, math.nan)] * 3, "finite")])
def test_bad_input(values, message):
    with pytest.raises(ValueError, match=message):
        assess_noise(values)
