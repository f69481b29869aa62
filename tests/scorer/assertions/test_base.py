from hypothesis import given
from hypothesis import strategies as st

from scoregate_scorer.assertions.base import combine_pass_and_score
from scoregate_scorer.engine.step import TOLERANCE


@given(st.none() | st.floats(0, 1), st.floats(0.01, 1))
def test_stated_failure_never_reaches_the_threshold(score, threshold):
    assert combine_pass_and_score(False, score, threshold) < threshold - TOLERANCE


def test_stated_pass_keeps_its_score_only_under_a_lower_threshold():
    assert combine_pass_and_score(True, 0.4, 0.8) == 0.4
    assert combine_pass_and_score(True, 0.4, 1) == combine_pass_and_score(True, None, 0.8) == 1
