"""Tells whether the database holds the whole of a published replay."""

from typing import Any

from sqlalchemy import func, select

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.rows import encode_key
from scoregate_processor.audit.schema_version import has_current_schema
from scoregate_processor.audit.tables import decisions, replay_statuses
from scoregate_processor.report.text import format_count


def is_replay_unfinished(database: Database, replay_id: str) -> bool:
    """A replay that published no status is not known to be unfinished."""
    status = _fetch_latest_status(database, replay_id)
    return status is not None and status.decision_count is None


def describe_incomplete_replay(database: Database, replay_id: str | None) -> str | None:
    """Return a warning if decisions of the replay are missing from the database."""
    if replay_id is None or (status := _fetch_latest_status(database, replay_id)) is None:
        return None
    if status.decision_count is None:
        return (
            f"The replay {replay_id} is unfinished: it is still running or was interrupted, "
            "so this is only a part of its decisions."
        )
    query = select(func.count()).where(decisions.c.replay_id == encode_key(replay_id))
    with database.open_connection() as connection:
        stored_count = connection.scalar(query) or 0
    if stored_count >= status.decision_count:
        return None
    return (
        f"The database holds {format_count(stored_count)} of the "
        f"{format_count(status.decision_count)} decisions of the replay {replay_id}: "
        "the sink has not stored the others yet, or they were pruned."
    )


def _fetch_latest_status(database: Database, replay_id: str) -> Any:
    query = select(replay_statuses).where(replay_statuses.c.replay_id == encode_key(replay_id))
    with database.open_connection() as connection:
        if not has_current_schema(connection):
            return None
        return connection.execute(query.order_by(replay_statuses.c.at_us.desc())).first()
