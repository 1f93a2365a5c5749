import numpy as np
import pytest
from scipy.stats import binomtest

from spkcore.metrics.accuracy import compute_accuracy_interval, compute_difference_interval


@pytest.mark.parametrize("hit_count", [0, 45, 60])
def test_fully_correlated_tests_count_once_for_each_speaker(hit_count):
    speakers = np.repeat(np.arange(60), 4)
    expected = binomtest(hit_count, 60).proportion_ci()
    interval = compute_accuracy_interval((speakers < hit_count).astype(float), speakers)
    assert interval == pytest.approx(expected, abs=0.002)


def test_effective_count_is_at_most_the_test_count():
    interval = compute_accuracy_interval(np.tile([1.0, 0.0], 30), np.repeat(np.arange(30), 2))
    assert interval == pytest.approx(binomtest(30, 60).proportion_ci())


def test_accuracy_interval_covers_the_population_mean():
    rng = np.random.default_rng(0)
    speakers = np.repeat(np.arange(40), 10)
    covered_count = 0
    for _ in range(300):
        hits = rng.random(400) < rng.beta(1.4, 0.6, 40)[speakers]
        low, high = compute_accuracy_interval(hits.astype(float), speakers)
        covered_count += low < 0.7 < high
    assert 0.93 < covered_count / 300 < 0.99


def test_difference_interval_resamples_speakers():
    speakers = np.repeat(np.arange(20), 10)
    assert compute_difference_interval((speakers < 2).astype(float), speakers)[0] == 0
    assert compute_difference_interval(np.tile([1.0] + [0.0] * 9, 20), speakers) == pytest.approx((0.1, 0.1))
    assert compute_difference_interval(np.ones(40), speakers[:40]) is None
