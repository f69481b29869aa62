from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.labels.paired import PairedRates


@given(st.lists(st.tuples(st.booleans(), st.booleans())))
def test_rates_and_p_value_match_a_direct_count(decisions):
    rates = PairedRates()
    for was_stopped, is_stopped in decisions:
        rates.add_answers(1, was_stopped, is_stopped)
    assert rates.baseline == (sum(old for old, _ in decisions), len(decisions))
    assert rates.candidate == (sum(new for _, new in decisions), len(decisions))
    total = sum(old != new for old, new in decisions)
    splits = [
        comb(total, n) for n in range(total + 1) if abs(2 * n - total) >= abs(rates.difference)
    ]
    assert rates.p_value == pytest.approx(sum(splits) / 2**total)


@pytest.mark.parametrize(
    ("stopped", "allowed", "suffix"),
    [
        (5, 0, "could be chance (p = 0.062)"),
        (0, 6, "more than chance (p = 0.031)"),
        (3, 3, "3 newly stopped, 3 newly allowed"),
        (6000, 5000, "more than chance (p < 0.001)"),
    ],
)
def test_description_says_whether_the_difference_could_be_chance(stopped, allowed, suffix):
    assert PairedRates(20_000, 0, stopped, allowed).describe_changes().endswith(suffix)
