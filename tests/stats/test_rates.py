from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from research.stats import rates
from research.stats.rates_bootstrap import resample, stratified_mean
from research.stats.rates_power import detectable_gain, detectable_loss


def interval(datasets, floor=0.0, seed=0, resamples=999):
    return resample(datasets, datasets, floor=floor, seed=seed, resamples=resamples).interval(0.05)


@pytest.mark.parametrize(("passes", "n"), [(0, 1), (1, 1), (0, 5), (3, 5), (5, 5), (81, 263)])
@pytest.mark.parametrize("alpha", [0.05, 0.2])
def test_wilson_is_scipys(passes, n, alpha):
    expected = stats.binomtest(passes, n).proportion_ci(1 - alpha, "wilson")
    assert rates.wilson(passes, n, alpha) == pytest.approx(tuple(expected))


def test_pass_at_k_is_the_mean_over_all_choices_and_unbiased():
    for passes in range(7):
        attempts = [True] * passes + [False] * (6 - passes)
        for k in range(1, 7):
            expected = np.mean([any(chosen) for chosen in combinations(attempts, k)])
            assert rates.pass_at_k(passes, 6, k) == pytest.approx(expected)
    mean = sum(stats.binom.pmf(passes, 10, 0.3) * rates.pass_at_k(passes, 10, 4) for passes in range(11))
    assert mean == pytest.approx(1 - 0.7**4)
    assert rates.pass_at_k(1, 1000, 500) == 0.5


@pytest.mark.parametrize(("better", "worse"), [(0, 0), (1, 0), (6, 0), (4, 4), (3, 12), (140, 101)])
def test_mcnemar_is_that_of_statsmodels(better, worse):
    assert rates.mcnemar(better, worse) == pytest.approx(
        mcnemar([[7, better], [worse, 9]], exact=True).pvalue
    )


def test_holm_is_that_of_statsmodels():
    p_values = [0.04, 0.001, 1.0, 0.012, 0.012, 0.3, 0.011]
    assert rates.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize(("passes", "n"), [(0, 1), (0, 6), (6, 6), (2, 9), (40, 89)])
def test_passes_in_one_dataset_give_clopper_pearson(passes, n):
    found = interval([[1.0] * passes + [0.0] * (n - passes)], resamples=19_999)
    assert found == pytest.approx(tuple(stats.binomtest(passes, n).proportion_ci(method="exact")), abs=0.006)


@pytest.mark.parametrize(("better", "worse", "tied"), [(6, 0, 0), (5, 0, 20), (3, 12, 40), (30, 22, 100)])
def test_single_attempts_in_one_dataset_give_mcnemar(better, worse, tied):
    gains = [[1.0] * better + [-1.0] * worse + [0.0] * tied]
    expected = stats.binomtest(better, better + worse).pvalue
    assert resample(gains, gains, floor=-1.0).p_value(0.0) == pytest.approx(expected, rel=0.15)


def test_many_tasks_give_scipys_stratified_bootstrap():
    rng = np.random.default_rng(0)
    datasets = [rng.binomial(5, rng.beta(a, 1, n)) / 5 for a, n in [(0.3, 900), (1, 2000), (4, 600)]]
    expected = stats.bootstrap(
        datasets,
        lambda *samples, axis: np.mean([sample.mean(axis) for sample in samples], axis=0),
        n_resamples=1999,
        method="percentile",
        rng=rng,
    ).confidence_interval
    assert interval(datasets, resamples=9999) == pytest.approx(tuple(expected), abs=0.0015)


def test_the_interval_and_the_p_value_agree_and_mirror():
    rng = np.random.default_rng(1)
    verdicts = set()
    for _ in range(60):
        gains = [rng.integers(-2, 5, n) / 4 for n in rng.integers(1, 14, 3)]
        drawn = resample(gains, gains, floor=-1.0, resamples=999)
        low, high = drawn.interval(0.05)
        verdicts.add(low > 0)
        assert -1 <= low <= stratified_mean(gains) <= high <= 1
        assert (drawn.p_value(0.0) <= 0.05) == (low > 0 or high < 0)
        assert interval([-own[::-1] for own in gains], -1.0) == pytest.approx((-high, -low))
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    "datasets", [[(6, 0.9)], [(40, 0.5)], [(2, 0.5)] * 8, [(1, 0.3)] * 10, [(2, 0.3)] * 3 + [(30, 0.97)] * 3]
)
def test_the_interval_covers(datasets):
    rng, truth = np.random.default_rng(2), np.mean([mean for _, mean in datasets])
    samples = ([rng.binomial(3, rng.beta(m, 1 - m, n)) / 3 for n, m in datasets] for _ in range(200))
    ends = [interval(sample, seed=seed, resamples=399) for seed, sample in enumerate(samples)]
    assert np.mean([low <= truth <= high for low, high in ends]) >= 0.94


@pytest.mark.parametrize("world", ["unequal tasks", "unrelated", "lopsided"])
def test_equal_means_are_seldom_told_apart(world):
    rng, found = np.random.default_rng(3), []
    for seed in range(300):
        chances = {
            "unequal tasks": rng.beta(0.5, 0.5, 25) * np.ones((2, 1)),
            "unrelated": rng.beta(0.3, 0.3, (2, 25)),
            "lopsided": np.where(rng.random(25) < 0.9, [[0.0], [0.1]], [[0.95], [0.05]]),
        }[world]
        a, b = rng.binomial(10, chances) / 10
        low, high = interval([b - a], -1.0, seed, 399)
        found.append(low > 0 or high < 0)
    assert np.mean(found) <= 0.05


@pytest.mark.parametrize(("sizes", "attempts"), [([200], 1), ([80], 5), ([12] * 5, 3)])
def test_the_detectable_gain_has_its_power(sizes, attempts):
    rng, found = np.random.default_rng(4), []
    for _ in range(8):
        pairs = [rng.binomial(attempts, rng.beta(0.5, 0.5, (n, 1)), (n, 2)) / attempts for n in sizes]
        share = detectable_gain([own.tolist() for own in pairs], 0.05) / 0.5
        for seed in range(50):
            gains = []
            for a in (rng.beta(0.5, 0.5, n) for n in sizes):
                b = np.where(rng.random(len(a)) < share, 1.0, a)
                gains.append((rng.binomial(attempts, b) - rng.binomial(attempts, a)) / attempts)
            found.append(interval(gains, -1.0, seed, 399)[0] > 0)
    assert 0.72 <= np.mean(found) <= 0.88


def test_nothing_is_detectable_with_too_few_tasks_or_no_room():
    assert detectable_gain([[(0.0, 0.0)] * 5], 0.05) is None
    assert detectable_gain([[(0.0, 0.0)] * 6], 0.05) > 0.9
    assert detectable_gain([[(1.0, 1.0)] * 100], 0.05) is None
    # McNemar needs six discordant tasks, and 7.8% of 100 gives that many 80% of the time.
    assert detectable_loss([[(1.0, 1.0)] * 100], 0.05) == pytest.approx(0.078, abs=0.003)
