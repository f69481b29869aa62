"""Pairs the decisions of a replay or a shadow with the live decisions of the same events."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.tables import LIVE_REPLAY_KEY, decisions
from scoregate_processor.storage.records import hash_id, parse_stored_decision
from scoregate_schemas import Decision


def fetch_live_decisions(database: Database, replayed: Sequence[Decision]) -> list[Decision | None]:
    """Return one item for each of `replayed`: None if no live decision is known to match."""
    columns = decisions.c
    query = select(columns.body).where(
        columns.event_hash.in_({hash_id(decision.event_id) for decision in replayed}),
        # As an expression, so that no planner scans the time index for all live decisions.
        columns.replay_id + "" == LIVE_REPLAY_KEY,
    )
    by_event_id = defaultdict[str, list[Decision]](list)
    with database.open_connection() as connection:
        for live in map(parse_stored_decision, connection.scalars(query)):
            by_event_id[live.event_id].append(live)
    return [_select_match(decision, by_event_id[decision.event_id]) for decision in replayed]


def _select_match(replayed: Decision, candidates: list[Decision]) -> Decision | None:
    """If an event id was reused, the position in Kafka identifies the event."""
    if len(candidates) == 1:
        return candidates[0]
    return next((c for c in candidates if c.source and c.source == replayed.source), None)
