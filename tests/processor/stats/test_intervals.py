import random
from math import comb
from statistics import fmean, pvariance

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.stats.intervals import estimate_mean, estimate_rate


def compute_upper_tail(event_count, trial_count, rate):
    return sum(
        comb(trial_count, count) * rate**count * (1 - rate) ** (trial_count - count)
        for count in range(event_count, trial_count + 1)
    )


@given(st.data(), st.integers(1, 400), st.sampled_from([0.025, 1e-4, 1e-8]))
def test_a_rate_interval_contains_the_exact_one_and_is_wider_by_at_most_one_event(
    data, trial_count, tail_probability
):
    count = data.draw(st.integers(0, trial_count))
    rate, low, high = estimate_rate(count, trial_count, tail_probability)
    assert 0 <= low <= rate <= high <= 1
    for event_count, bound in (count, low), (trial_count - count, 1 - high):
        if event_count:
            assert compute_upper_tail(event_count, trial_count, bound) <= tail_probability
            assert (
                compute_upper_tail(event_count - 1, trial_count, bound + 1e-9) >= tail_probability
            )


@pytest.mark.parametrize("count", [1, 10, 100, 500])
@pytest.mark.parametrize("low_share", [0.005, 0.1, 0.5])
def test_a_mean_interval_has_its_coverage_when_low_scores_are_rare(count, low_share):
    """Most small samples have no low score and no variance, which defeats a t interval."""
    rng, true_mean, miss_count = random.Random(count), 95 * (1 - low_share), 0
    for _ in range(1000):
        share = rng.binomialvariate(count, low_share) / count
        mean, variance = 95 * (1 - share), 95**2 * share * (1 - share)
        _, low, high = estimate_mean(mean, variance, count, 100, 0.025)
        miss_count += not low <= true_mean <= high
    assert miss_count <= 50


def test_a_mean_interval_of_a_large_sample_is_near_the_normal_one():
    rng = random.Random(1)
    scores = [100 * rng.betavariate(8, 2) for _ in range(20_000)]
    mean, low, _ = estimate_mean(fmean(scores), pvariance(scores), len(scores), 100, 1e-5)
    normal_margin = 4.265 * (pvariance(scores) / len(scores)) ** 0.5
    assert normal_margin < mean - low < 1.5 * normal_margin
