import numpy as np
import pytest
from scipy import stats

from research.stats import bootstrap_mean_diff_ci, cohens_d
from research.stats.describe import bootstrap_each


def test_cohens_d_pools_the_variance_by_degrees_of_freedom():
    assert cohens_d([2, 4, 6], [1, 3]) == pytest.approx(2 / (10 / 3) ** 0.5)
    assert cohens_d(np.array([1.0, 3.0]), np.array([2.0, 4.0])) == pytest.approx(-(0.5**0.5))


@pytest.mark.parametrize("samples", [([], [1, 2, 3]), ([1], [2]), ([0.1] * 3, [0.3] * 3)])
def test_cohens_d_is_undefined_without_spread(samples):
    assert cohens_d(*samples) is None


def test_the_bootstrap_is_scipys():
    samples = [5.1, 4.9, 5.6, 5.3, 5.0], [4.0, 4.4, 4.1, 3.8, 4.7]
    expected = stats.bootstrap(
        samples, lambda a, b: a.mean() - b.mean(), n_resamples=1000, method="percentile", rng=7
    )
    assert bootstrap_mean_diff_ci(*samples, seed=7) == pytest.approx(tuple(expected.confidence_interval))


def test_the_bootstrap_needs_two_values_of_each_arm():
    with pytest.raises(ValueError, match="not 1 and 2"):
        bootstrap_mean_diff_ci([1], [1, 2])


def test_many_bootstraps_at_once_equal_each_alone():
    ours, theirs = np.random.default_rng(1).normal(size=(2, 70, 11)).tolist()
    alone = [bootstrap_mean_diff_ci(a, b, seed=4) for a, b in zip(ours, theirs, strict=True)]
    assert list(bootstrap_each(ours, theirs, seed=4)) == alone
