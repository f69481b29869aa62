import random

from hypothesis import example, given
from hypothesis import strategies as st

from scoregate_processor.replay.fitting import (
    EXEMPT_SCORE,
    MAX_SCORE,
    ScoreTable,
    cross_validate,
    fit_block_rate,
    fit_labels,
    round_threshold,
)
from scoregate_scorer.engine.step import TOLERANCE, to_percentage

FRACTIONS = st.floats(0, 1) | st.floats(0.5, 0.5005) | st.integers(0, 160).map(lambda n: n / 160)


@given(st.lists(FRACTIONS, min_size=1, max_size=30), st.floats(0, 1))
@example([1 / 32, 0.0313], 0.5)
def test_threshold_stops_the_same_scores_before_and_after_rounding(fractions, rate):
    table = ScoreTable(
        [[round(to_percentage(fraction) * 100) for fraction in fractions]], bytes(len(fractions))
    )
    (basis_points,) = fit_block_rate(table, rate)
    threshold = round(basis_points / MAX_SCORE, 6)
    assert 0 <= threshold <= 1
    assert [s < threshold - TOLERANCE for s in fractions] == list(
        map(bool, table.apply_thresholds([basis_points]))
    )


@given(
    st.lists(st.sampled_from([0, 1, 2, 5000, 9999, MAX_SCORE, EXEMPT_SCORE]), min_size=1),
    st.floats(0, 1),
)
def test_single_threshold_reaches_the_nearest_possible_rate(column, rate):
    table = ScoreTable([column], bytes(len(column)))

    def compute_error(thresholds):
        return abs(sum(table.apply_thresholds(thresholds)) - rate * len(column))

    assert compute_error(fit_block_rate(table, rate)) <= min(
        compute_error([min(s, MAX_SCORE)]) for s in [*column, MAX_SCORE]
    )


def test_thresholds_divide_the_rate_that_other_rules_leave():
    rng = random.Random(1)
    table = ScoreTable(
        [rng.sample(range(MAX_SCORE), 2000) for _ in "ab"], bytes([1] * 40 + [0] * 1960)
    )
    thresholds = fit_block_rate(table, 0.1)
    assert sum(table.apply_thresholds(thresholds)) == 200
    first, second = (sum(s < t for s in c) for c, t in zip(table.columns, thresholds, strict=True))
    assert abs(first - second) <= 1


def test_other_thresholds_compensate_for_a_tie():
    table = ScoreTable([[0] * 50 + [MAX_SCORE] * 50, range(100, 10_100, 100)], bytes(100))
    assert sum(table.apply_thresholds(fit_block_rate(table, 0.6))) == 60
    assert fit_block_rate(table, 0.1)[0] == 0


def test_threshold_is_round_when_the_scores_allow_it():
    assert round_threshold([3120, 4975], 3121) == 4000


def test_each_kind_of_bad_answer_gets_its_threshold():
    columns = [[1000] * 10 + [9000] * 30, [8000] * 10 + [2000] * 10 + [8000] * 20]
    table, is_good = ScoreTable(columns, bytes(40)), [False] * 20 + [True] * 20
    assert fit_labels(table, is_good) == [5000, 5000]
    assert cross_validate(table, is_good) == (20, 20, 0, 20)


def test_cross_validation_finds_no_signal_in_noise():
    rng, training_gain, held_out_gain = random.Random(2), 0, 0
    is_good = [n % 2 == 0 for n in range(40)]
    for _ in range(30):
        table = ScoreTable([rng.sample(range(MAX_SCORE), 40) for _ in range(4)], bytes(40))
        stopped = table.apply_thresholds(fit_labels(table, is_good))
        training_gain += sum(stopped[1::2]) - sum(stopped[::2])
        counts = cross_validate(table, is_good)
        held_out_gain += counts.bad_caught - counts.good_blocked
    assert training_gain / 600 > 0.2
    assert abs(held_out_gain / 600) < 0.08
