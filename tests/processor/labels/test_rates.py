from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.labels.rates import Rate

RATES = st.integers(1, 10**6).flatmap(lambda n: st.builds(Rate, st.integers(0, n), st.just(n)))


@given(RATES)
def test_bounds_are_where_the_score_test_rejects(rate):
    stopped, total = rate
    low, high = rate.interval
    assert 0 <= low <= stopped / total <= high <= 1
    for bound in {low, high} - {0, 1}:
        z_score = abs(stopped - total * bound) / (total * bound * (1 - bound)) ** 0.5
        assert z_score == pytest.approx(1.96, abs=0.001)


@pytest.mark.parametrize("true_rate", [0.01, 0.05, 0.5, 0.9])
def test_interval_covers_the_true_rate_about_95_percent_of_the_time(true_rate):
    coverage = sum(
        comb(200, n) * true_rate**n * (1 - true_rate) ** (200 - n)
        for n in range(201)
        if Rate(n, 200).interval[0] <= true_rate <= Rate(n, 200).interval[1]
    )
    assert 0.93 < coverage < 0.97


def test_no_stopped_answer_still_leaves_a_range():
    assert Rate(0, 20).format_interval() == "0% to 16.1%"
    assert Rate(20, 20).format_interval() == "83.9% to 100%"
    assert Rate(0, 0).interval == (0, 1)
