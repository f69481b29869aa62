"""Finds records by id. No column has an index, so each search scans a column of ids."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from scoregate_processor.archive.body_template import restore_body
from scoregate_processor.archive.decision_scan import (
    BODY_BATCH_SIZE,
    BODY_COLUMNS,
    POSITION_COLUMNS,
)
from scoregate_processor.archive.filters import join_conditions, quote_text
from scoregate_processor.archive.rows import convert_timestamp
from scoregate_processor.archive.snapshot import Snapshot, build_in_condition
from scoregate_processor.archive.tables import DECISIONS, EVENTS, LOG_ORDER, POLICIES, RECEIPTS
from scoregate_processor.archive.time_ranges import TimeRange, build_range_condition
from scoregate_processor.storage.records import convert_to_microseconds
from scoregate_schemas import Decision
from scoregate_schemas.decision import compute_decision_id
from scoregate_schemas.errors import ScoregateError

_USUAL_DECISION_DELAY_MS = 600_000  # it affects only the speed of a search


class PositionedBody(NamedTuple):
    position: tuple[int, ...]  # sorts in `LOG_ORDER`
    body: str


def fetch_first_decisions(snapshot: Snapshot, conditions: Sequence[str]) -> list[PositionedBody]:
    """Return the first row of each `decision_id` of which any row satisfies `conditions`."""
    sql = (
        "SELECT DISTINCT decision_id, CAST(created_at AS BIGINT) FROM decisions "
        f"WHERE {join_conditions(conditions)}"
    )
    if not (keys := list(snapshot.read_rows(sql, DECISIONS))):
        return []
    ranges = (None if time_us is None else (time_us, time_us) for _, time_us in keys)
    sql = f"""
        SELECT decision_id AS id, {POSITION_COLUMNS}, {BODY_COLUMNS} FROM decisions
        WHERE {build_range_condition("created_at", ranges)}
        AND {build_in_condition("decision_id", (decision_id for decision_id, _ in keys))}
        ORDER BY {LOG_ORDER}
    """
    first_rows: dict[str, PositionedBody] = {}
    for row in snapshot.read_rows(sql, DECISIONS, batch_size=BODY_BATCH_SIZE):
        first_rows.setdefault(row[0], PositionedBody(row[1:4], restore_body(row[4], row[5:])))
    return list(first_rows.values())


def build_prefix_condition(column: str, prefix: str) -> str:
    return f"starts_with({column}, {quote_text(prefix)})"


def find_event_ids(snapshot: Snapshot, conditions: Sequence[str], limit: int) -> list[str]:
    sql = f"SELECT DISTINCT event_id FROM decisions WHERE {join_conditions(conditions)}"
    return [event_id for (event_id,) in snapshot.read_rows(f"{sql} LIMIT {limit}", DECISIONS)]


def fetch_receipt_bodies(snapshot: Snapshot, event_id: str) -> list[str]:
    """Return the distinct ones, oldest first."""
    sql = f"SELECT body FROM receipts WHERE event_id = {quote_text(event_id)}"
    rows = snapshot.read_rows(f"{sql} ORDER BY at, {LOG_ORDER}", RECEIPTS)
    return [body for (body,) in dict.fromkeys(rows)]


def fetch_policy_bodies(snapshot: Snapshot, fingerprints: Collection[str]) -> list[str]:
    """Return the first one of each fingerprint. Each worker publishes its policy when it starts."""
    sql = (
        f"SELECT first_value(body ORDER BY {LOG_ORDER}) FROM policies "
        f"WHERE {build_in_condition('fingerprint', fingerprints)} GROUP BY fingerprint"
    )
    return [body for (body,) in snapshot.read_rows(sql, POLICIES)]


def read_events(snapshot: Snapshot, decisions: Sequence[Decision]) -> Iterator[tuple[str, bytes]]:
    """Yield each `decision_id` that has an event, with that event, once and in any order."""
    unread = {decision.decision_id: decision for decision in decisions}
    created_ranges = [_build_range(d.created_at, 0) for d in decisions if d.created_at]
    published_ranges = [
        _build_range(d.decided_at, _USUAL_DECISION_DELAY_MS) for d in decisions if not d.created_at
    ]
    is_nearby = (
        f"{build_range_condition('created_at', created_ranges)} "
        f"OR {build_range_condition('kafka_timestamp', published_ranges)}"
    )
    yield from _pop_events(snapshot, unread, is_nearby)
    # Without `created_at`, an event that was decided from a backlog can be in any file.
    unread = {key: decision for key, decision in unread.items() if not decision.created_at}
    yield from _pop_events(snapshot, unread, "true")


def _pop_events(
    snapshot: Snapshot, unread: dict[str, Decision], scope: str
) -> Iterator[tuple[str, bytes]]:
    if not unread:
        return
    conditions = join_conditions([scope, build_in_condition("decision_id", unread)])
    sql = f"SELECT decision_id, event FROM events WHERE {conditions}"
    for decision_id, event in snapshot.read_rows(sql, EVENTS):
        if unread.pop(decision_id, None):
            if compute_decision_id(event) != decision_id:
                raise ScoregateError(
                    f"the archived event of the decision {decision_id!r} does not hash to that "
                    "id: its row was altered"
                )
            yield decision_id, event
            if not unread:
                return


def _build_range(time: datetime, margin_ms: int) -> TimeRange:
    time_ms = convert_to_microseconds(time) // 1000
    return convert_timestamp(time_ms - margin_ms), convert_timestamp(time_ms + 1 + margin_ms)
