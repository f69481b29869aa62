"""Each rule of the checker reports a history with that fault injected, and no other rule does."""

from dataclasses import replace

import pytest

from tests.faults.checker import (
    DeadLetterRecord,
    DecisionRecord,
    EventRecord,
    GatewayResponse,
    History,
    OffsetCommit,
    find_violations,
)

ALLOW = DecisionRecord((0, 0), 10, "da", "a", "allow", "ok", checksum=1)
BLOCK = DecisionRecord((0, 2), 30, "db", "b", "block", "short", checksum=2)
OTHER_PARTITION = DecisionRecord((1, 0), 90, "dc", "c", "allow", "ok", checksum=3)
DUPLICATE = BLOCK._replace(
    timestamp_ms=50, outcome="allow", checksum=4
)  # a grader is not deterministic
DEAD_LETTER = DeadLetterRecord((0, 3), 20, "dx")
EVENTS = {
    (0, 0): EventRecord("da", "a", "1"),
    (0, 2): EventRecord("db", "b", "2"),  # after a gap, as a transaction's marker leaves
    (0, 3): EventRecord("dx", None, None),
    (1, 0): EventRecord("dc", "c", "3"),
}
VALID_HISTORY = History(
    acknowledged={(0, 0): "da", (0, 3): "dx"},
    events=EVENTS,
    decisions=[ALLOW, BLOCK, DUPLICATE, OTHER_PARTITION],
    dead_letters=[DEAD_LETTER],
    commits=[OffsetCommit(0, 2, 10), OffsetCommit(0, 4, 30), OffsetCommit(1, 0, 5)],
    responses=[
        GatewayResponse(200, "a", "1"),
        GatewayResponse(400, "b", None),
        GatewayResponse(503, "c", None),
    ],
    receipts={"c"},
    audit_rows=[("da", 1), ("db", 2), ("dc", 3)],
)
INJECTED_FAULTS = [
    ("lost", {"decisions": [ALLOW, BLOCK], "audit_rows": VALID_HISTORY.audit_rows[:2]}),
    ("lost", {"dead_letters": [], "commits": []}),
    ("lost", {"acknowledged": {(0, 9): "gone"}}),
    ("lost", {"acknowledged": {(0, 0): "overwritten"}}),
    ("early_commit", {"commits": [OffsetCommit(0, 3, 29)]}),
    ("early_commit", {"commits": [OffsetCommit(0, 3, 99), OffsetCommit(0, 4, 25)]}),
    ("early_commit", {"dead_letters": [DEAD_LETTER._replace(timestamp_ms=31)]}),
    ("phantom", {"decisions": [*VALID_HISTORY.decisions, ALLOW._replace(source=(0, 1))]}),
    ("phantom", {"decisions": [*VALID_HISTORY.decisions, ALLOW._replace(event_id="z")]}),
    ("phantom", {"dead_letters": [DEAD_LETTER._replace(digest="altered")]}),
    ("phantom", {"dead_letters": [DEAD_LETTER, DeadLetterRecord((0, 0), 20, "da")]}),
    ("conflict", {"decisions": [*VALID_HISTORY.decisions, ALLOW._replace(decision_id="db")]}),
    ("leak", {"responses": [GatewayResponse(200, "b", "2")]}),
    ("leak", {"responses": [GatewayResponse(200, "a", "2")]}),
    ("leak", {"responses": [GatewayResponse(503, None, "9")]}),
    ("missing_receipt", {"receipts": set()}),
    ("audit", {"audit_rows": VALID_HISTORY.audit_rows[1:]}),
    ("audit", {"audit_rows": [*VALID_HISTORY.audit_rows, ("da", 1)]}),
    ("audit", {"audit_rows": [*VALID_HISTORY.audit_rows, ("dz", 1)]}),
    ("audit", {"audit_rows": [("da", 1), ("db", 4), ("dc", 3)]}),
    ("lag", {"lag": 1}),
]


def test_valid_history_with_a_duplicate_has_no_violation():
    assert find_violations(VALID_HISTORY) == {}
    assert VALID_HISTORY.duplicate_count == 1


@pytest.mark.parametrize(("rule", "change"), INJECTED_FAULTS)
def test_injected_fault_violates_only_its_rule(rule, change):
    assert list(find_violations(replace(VALID_HISTORY, **change))) == [rule]
