"""The join of events with their decisions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.replay.decision_summary import NO_POLICY_SUMMARY
from scoregate_processor.replay.result_rows import RecordedRow, ResultRow
from scoregate_processor.replay.result_store import open_result_store
from scoregate_processor.replay.row_batches import encode_rows


@pytest.mark.parametrize(
    ("event_hashes", "decisions", "expected_baselines"),
    [
        ([b"x"], [(b"a", b"allow")], [b"allow"]),
        ([b"x"], [(b"a", b"allow"), (b"a", b"block")], [b"allow"]),
        ([b"x", b"y"], [(b"a", b"allow"), (b"b", b"allow")], [b"allow", b"allow"]),
        ([b"x"], [(b"a", b"allow"), (b"b", b"block")], [None]),
        ([b"x"], [(b"a", b"allow"), (b"b", None)], [None]),
        ([b"x", b"y"], [(b"a", b"allow")], [None, None]),
        ([b"a", b"x"], [(b"a", b"allow")], [b"allow", None]),
        ([b"a", b"x"], [(b"a", None), (b"b", b"block")], [None, b"block"]),
    ],
    ids=[
        "one-decision",
        "first-delivery-wins",
        "decisions-agree",
        "decisions-disagree",
        "one-is-inconclusive",
        "too-few-decisions",
        "matched-by-hash-already",
        "inconclusive-hash-match-is-kept",
    ],
)
def test_event_id_matches_only_if_unambiguous(event_hashes, decisions, expected_baselines):
    with open_result_store() as store:
        store.add_results([ResultRow(key, 0, 0, "id", new_summary=key) for key in event_hashes])
        store.add_recorded_decisions([RecordedRow(key, "id", 0, old) for key, old in decisions])
        store.join_by_hash()
        store.join_by_event_id()
        baselines = {pair.new: pair.old for pair in store.count_summary_pairs()}
    assert [baselines[key] for key in event_hashes] == expected_baselines


@given(
    st.dictionaries(st.tuples(st.integers(0, 2), st.integers(0, 3)), st.integers(0, 3), min_size=1),
    st.booleans(),
)
def test_join_does_not_depend_on_the_order_of_rows(timestamps, should_claim):
    """An event has a copy and a decision at each position, which arrive in a random order."""
    summaries = {(p, o): f'["allow",[],"{p}:{o}","",null,""]'.encode() for p, o in timestamps}
    with open_result_store() as store:
        for position, timestamp_ms in timestamps.items():
            if not should_claim or store.claim_event(b"x", *position):
                row = ResultRow(b"x", *position, "id", None, NO_POLICY_SUMMARY, scores=b"[]")
                store.add_encoded_results(encode_rows([row]))
            decision = RecordedRow(b"x", None, timestamp_ms, summaries[position], *position)
            store.add_encoded_decisions(encode_rows([decision]))
        store.join_by_hash()
        [pair], event = store.count_summary_pairs(), store.read_event(1)
    first_positions = {
        min(p for p in timestamps if p[0] == partition) for partition, _ in timestamps
    }
    assert pair.old == summaries[min(first_positions, key=lambda p: (timestamps[p], p))]
    assert event.position == min(timestamps, key=lambda position: position[::-1])
