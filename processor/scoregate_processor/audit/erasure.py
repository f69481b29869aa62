"""Keeps erased records out of the database when Kafka delivers them again, or late.

A tombstone covers the events from before its cutoff, so the same user's later traffic is stored.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import batched

from sqlalchemy import Connection

from scoregate_processor.audit.bulk import insert_new_rows, select_by_values
from scoregate_processor.audit.orphans import delete_orphans
from scoregate_processor.audit.rows import Batch, DecisionRow
from scoregate_processor.audit.tables import LIVE_REPLAY_KEY, decisions, erased_ids, receipts
from scoregate_processor.audit.tombstones import find_cutoffs, has_tombstones
from scoregate_processor.storage.records import (
    convert_to_microseconds,
    parse_stored_decision,
)
from scoregate_processor.storage.tombstone import hash_decision_key
from scoregate_schemas import Decision

_MAX_DELETE_EVENTS = 1000


def drop_erased_rows(connection: Connection, batch: Batch) -> Batch:
    """Return `batch` without erased rows, and delete what was stored earlier for their events."""
    if not batch or not has_tombstones(connection):
        return batch
    decision_rows: list[DecisionRow] = batch.get(decisions, [])
    cutoffs = find_cutoffs(connection, decision_rows)
    erased_rows = _find_erased_live_rows(connection, cutoffs)
    _erase_events(connection, {row.event_hash for row in erased_rows})

    # Replays and receipts of an erased event are dropped, unless its id has been used again.
    replay_rows = [row for row in decision_rows if row.replay_id != LIVE_REPLAY_KEY]
    matched_replay_rows = [row for row in replay_rows if row in cutoffs] if cutoffs else []
    dependent_rows = replay_rows + batch.get(receipts, [])
    erased_hashes = _fetch_erased_hashes(connection, {row.event_hash for row in dependent_rows})
    live_decisions = _fetch_live_decisions(
        connection,
        erased_hashes | {row.event_hash for row in matched_replay_rows},
        (row for row in decision_rows if not erased_rows or row not in erased_rows),
    )
    orphan_hashes = erased_hashes - live_decisions.keys()
    erased_rows.update(row for row in dependent_rows if row.event_hash in orphan_hashes)
    erased_rows.update(
        row
        for row in matched_replay_rows
        if _is_replay_before(row, live_decisions.get(row.event_hash, []), cutoffs[row])
    )
    if not erased_rows:
        return batch
    return {table: [row for row in rows if row not in erased_rows] for table, rows in batch.items()}


def store_erased_hashes(connection: Connection, id_hashes: Iterable[int]) -> None:
    insert_new_rows(connection, erased_ids, [(id_hash,) for id_hash in id_hashes])


def _find_erased_live_rows(
    connection: Connection, cutoffs: dict[DecisionRow, int]
) -> set[DecisionRow]:
    """An erased decision id stays erased, even if a worker decides its event again later."""
    rows = [row for row in cutoffs if row.replay_id == LIVE_REPLAY_KEY]
    erased_hashes = _fetch_erased_hashes(
        connection, {hash_decision_key(row.decision_id) for row in rows}
    )
    return {
        row
        for row in rows
        if hash_decision_key(row.decision_id) in erased_hashes
        or _is_before(parse_stored_decision(row.body), cutoffs[row])
    }


def _is_replay_before(row: DecisionRow, live_decisions: Sequence[Decision], cutoff_us: int) -> bool:
    """Without `created_at`, only a later live decision shows that the event is after the cutoff."""
    replay = parse_stored_decision(row.body)
    if _is_before(replay, cutoff_us):
        return True
    return replay.created_at is None and all(
        _is_before(live, cutoff_us)
        for live in live_decisions
        if live.source == replay.source or not (live.source and replay.source)
    )


def _is_before(decision: Decision, cutoff_us: int) -> bool:
    event_time = min(decision.created_at or decision.decided_at, decision.decided_at)
    return convert_to_microseconds(event_time) < cutoff_us


def _erase_events(connection: Connection, event_hashes: Collection[int]) -> None:
    for chunk in batched(event_hashes, _MAX_DELETE_EVENTS, strict=False):
        store_erased_hashes(connection, chunk)
        delete_orphans(connection, decisions, chunk)
        delete_orphans(connection, receipts, chunk)


def _fetch_erased_hashes(connection: Connection, id_hashes: Collection[int]) -> set[int]:
    column = erased_ids.c.id_hash
    return {row.id_hash for row in select_by_values(connection, column, id_hashes, column)}


def _fetch_live_decisions(
    connection: Connection, event_hashes: Collection[int], batch_rows: Iterable[DecisionRow]
) -> dict[int, list[Decision]]:
    """Group the events' live decisions, stored or in `batch_rows`, by event hash."""
    decisions_by_event = defaultdict[int, list[Decision]](list)
    if event_hashes:
        columns = decisions.c.event_hash, decisions.c.replay_id, decisions.c.body
        stored_rows = select_by_values(connection, decisions.c.event_hash, event_hashes, *columns)
        for row in (*stored_rows, *batch_rows):
            if row.replay_id == LIVE_REPLAY_KEY and row.event_hash in event_hashes:
                decisions_by_event[row.event_hash].append(parse_stored_decision(row.body))
    return decisions_by_event
