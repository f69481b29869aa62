import json
import random
from collections import Counter

import pytest

from scoregate_processor.audit.schema_version import open_database
from scoregate_processor.review.sample_rates import fetch_sample_rates
from scoregate_processor.review.selection import Selection
from scoregate_processor.review.windows import sample_window, search_window
from tests.support.audit import POLICY, build_decision, store_label, store_records


def list_event_ids(rows):
    return [json.loads(row.body)["event_id"] for row in rows]


def search_all(url, page_row_count=50, **query):
    selection, event_ids = Selection.from_query(query), []
    with open_database(url) as database:
        while True:
            rows, cursor = search_window(
                database, selection.build_filter(), selection.cursor, page_row_count
            )
            event_ids += list_event_ids(rows)
            if cursor is None:
                return event_ids
            selection = selection.advance_to(cursor)


@pytest.mark.parametrize("window_row_count", [1, 7, 1000])
def test_the_windows_yield_each_match_once_in_order(db, monkeypatch, window_row_count):
    monkeypatch.setattr("scoregate_processor.review.windows.WINDOW_ROW_COUNT", window_row_count)
    generator = random.Random(0)
    rows = [
        (generator.randrange(12), index, generator.choice(["allow"] * 4 + ["block", "fallback"]))
        for index in range(60)
    ]
    decisions = [
        build_decision(f"e{index}", outcome, f"2026-01-04T12:00:{second:02}Z")
        for second, index, outcome in rows
    ]
    store_records(db, decisions=decisions, replays=[build_decision("x", "block", replay_id="r")])
    rows.sort(reverse=True)
    assert search_all(db, 4) == [f"e{index}" for _, index, _ in rows]
    time_range = {"since": "2026-01-04T12:00:02Z", "until": "2026-01-04T12:00:09Z"}
    assert search_all(db, 2, outcome="stopped", **time_range) == [
        f"e{index}" for second, index, outcome in rows if 2 <= second < 9 and outcome != "allow"
    ]


def test_the_label_filter_and_the_queues(db):
    def build_scored(event_id, score, outcome="allow"):
        details = {"metrics": {"faithfulness": score}, "thresholds": {"min_faithfulness": 80}}
        return build_decision(event_id, outcome, details=details)

    def build_asserted(event_id, status, score, threshold):
        entry = {"name": "a", "status": status, "score": score, "threshold": threshold}
        return build_decision(event_id, details={"assertions": [entry]})

    decisions = [
        *(build_scored(f"score-{score}", score) for score in (80, 89.9, 90, None)),
        *(build_scored(outcome, 79, outcome) for outcome in ("block", "fallback")),
        build_asserted("binary", "passed", 100, 100),
        build_asserted("unbounded", "passed", 5, 0),
        build_asserted("graded", "passed", 55, 50),
        build_asserted("tolerated", "failed", 0, 100),
    ]
    store_records(db, decisions=decisions)
    assert search_all(db, queue="near-misses") == ["tolerated", "graded", "score-89.9", "score-80"]
    assert search_all(db, queue="blocks", outcome="allow") == ["fallback", "block"]
    store_label(db, "block", "good")
    store_label(db, "graded", "bad")
    assert search_all(db, queue="blocks") == ["fallback"]
    assert [search_all(db, label=label) for label in ("good", "bad")] == [["block"], ["graded"]]
    assert len(search_all(db, label="none")) == len(decisions) - 2


def test_the_sample_draws_any_decision_that_it_has_not_drawn_and_ignores_other_filters(db):
    other_policy = POLICY | {"name": "other"}
    decisions = [build_decision(name) for name in ("allowed", "sampled")]
    decisions += [build_decision("labelled", "block"), build_decision("x", policy=other_policy)]
    store_records(db, decisions=decisions)
    store_label(db, "labelled", "good")
    store_label(db, "sampled", "good", origin="sample")
    query = {"queue": "sample", "policy": "bot", "outcome": "block", "reason": "bad"}
    decision_filter = Selection.from_query(query).build_filter()
    with open_database(db) as database:
        draws = [sample_window(database, decision_filter, None, 9).rows for _ in range(40)]
    # Each of the two is first in a draw with probability 1/2.
    assert Counter(list_event_ids(rows)[0] for rows in draws).keys() == {"allowed", "labelled"}
    assert {len(rows) for rows in draws} == {2}


def test_only_sampled_labels_feed_the_rates_of_each_policy_version(db):
    new_policy = POLICY | {"version": "2", "fingerprint": "f2"}
    rows = [
        *[("allow", "good", True, POLICY)] * 3,
        ("fallback", "good", True, POLICY),
        ("block", "bad", True, POLICY),
        ("allow", "bad", True, POLICY),
        ("block", "good", False, POLICY),
        ("block", "good", True, new_policy),
    ]
    for index, (outcome, label, is_sampled, policy) in enumerate(rows):
        store_records(db, decisions=[build_decision(f"e{index}", outcome, policy=policy)])
        store_label(db, f"e{index}", label, origin="sample" if is_sampled else "page")
    with open_database(db) as database:
        rates = [(policy.version, *rates) for policy, *rates in fetch_sample_rates(database)]
    assert rates == [("2", (1, 1), (0, 0)), ("1", (1, 4), (1, 2))]
