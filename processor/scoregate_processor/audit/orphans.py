"""An orphan is a receipt or a replayed decision whose event has no live decision."""

from collections.abc import Callable, Collection

from sqlalchemy import ColumnElement, Connection, FromClause, Table, delete, exists

from scoregate_processor.audit.tables import LIVE_REPLAY_KEY, decisions


def delete_orphans(connection: Connection, table: Table, event_hashes: Collection[int]) -> int:
    """Delete the orphans of these events from `table`, and return their count."""
    statement = delete(table).where(table.c.event_hash.in_(event_hashes), is_orphan(table))
    return connection.execute(statement).rowcount


def is_orphan(
    table: Table, is_deleted: Callable[[FromClause], ColumnElement[bool]] | None = None
) -> ColumnElement[bool]:
    """Build the SQL condition. A dry run passes `is_deleted` to discount live decisions."""
    live = decisions.alias("live")
    # The concatenation keeps the planner off the time index, in which nearly every row is live.
    is_live = live.c.replay_id.concat("") == LIVE_REPLAY_KEY
    if is_deleted:
        is_live &= ~is_deleted(live)
    return ~exists().where(live.c.event_hash == table.c.event_hash, is_live)
