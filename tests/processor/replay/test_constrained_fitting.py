import random
from fractions import Fraction
from functools import partial
from itertools import product

import pytest

from scoregate_processor.replay import constrained_fitting
from scoregate_processor.replay.constrained_fitting import (
    count_allowed_false_positives,
    fit_false_positive_rate,
)
from scoregate_processor.replay.fitting import (
    EXEMPT_SCORE,
    MAX_SCORE,
    ScoreTable,
    count_confusion,
)


def build_random_table(rng, column_count, row_count, score_count):
    """Bad rows score lower. There are ties, rows with no score, and rows that other rules stop."""
    scores = [0, *sorted(rng.sample(range(1, MAX_SCORE), score_count)), MAX_SCORE, EXEMPT_SCORE]
    is_good = [rng.random() < 0.6 for _ in range(row_count)]
    columns = [
        [max(rng.choices(scores, k=1 + 2 * good)) for good in is_good] for _ in range(column_count)
    ]
    return ScoreTable(columns, bytes(rng.random() < 0.08 for _ in is_good)), is_good


def evaluate_thresholds(table, is_good, thresholds):
    counts = count_confusion(table.apply_thresholds(thresholds), is_good)
    return counts.bad_caught, -counts.good_blocked


@pytest.mark.parametrize(("column_count", "score_count"), [(1, 30), (2, 12), (3, 5), (4, 2)])
def test_search_matches_brute_force(column_count, score_count):
    rng = random.Random(column_count)
    for _ in range(60):
        table, is_good = build_random_table(rng, column_count, rng.randint(1, 50), score_count)
        percent = rng.choice([0, 5, 10, 25, 50, 100])
        candidates = [{0, MAX_SCORE, *column} - {EXEMPT_SCORE} for column in table.columns]
        values = [evaluate_thresholds(table, is_good, t) for t in product(*candidates)]
        # If the other rules exceed the rate, no further good row may be stopped.
        budget = max(Fraction(percent, 100) * sum(is_good), min(-good for _, good in values))
        thresholds, is_optimal = fit_false_positive_rate(table, is_good, percent / 100)
        assert is_optimal
        assert evaluate_thresholds(table, is_good, thresholds) == max(
            value for value in values if -value[1] <= budget
        )


@pytest.mark.parametrize("limit_name", ["_MAX_SEARCH_WORK", "_MAX_COLUMN_BITS"])
def test_search_that_reaches_a_limit_says_so_and_keeps_the_rate(monkeypatch, limit_name):
    table, is_good = build_random_table(random.Random(1), 3, 1000, 300)
    best = evaluate_thresholds(table, is_good, fit_false_positive_rate(table, is_good, 0.2)[0])
    limits = {"_MAX_SEARCH_WORK": 150_000, "_MAX_COLUMN_BITS": 5000}
    monkeypatch.setattr(constrained_fitting, limit_name, limits[limit_name])
    thresholds, is_optimal = fit_false_positive_rate(table, is_good, 0.2)
    bad_count, negative_good_count = evaluate_thresholds(table, is_good, thresholds)
    assert not is_optimal
    assert -negative_good_count <= 0.2 * sum(is_good)
    assert 0.95 * best[0] <= bad_count <= best[0]


def test_threshold_that_adds_no_bad_row_stays_below_every_score():
    table = ScoreTable([[1000, 2000, 9000], [3000, 9000, 8000]], bytes(3))
    assert fit_false_positive_rate(table, [False, False, True], 0).thresholds[1] < 3000


def test_a_current_threshold_is_kept_only_if_it_does_as_well():
    table, is_good = ScoreTable([[9500, 3000], [9995, 9985]], bytes(2)), [True, False]
    restore = partial(constrained_fitting.restore_thresholds, table, is_good, [0, 9990])
    assert restore([8000, 7500]) == [8000, 7500]
    assert restore([9900, 7500]) == [0, 9990]
    assert restore([2000, 7500]) == [2000, 9990]


def test_rate_is_not_lost_to_rounding():
    assert [count_allowed_false_positives(n / 100, 100) for n in range(101)] == list(range(101))
