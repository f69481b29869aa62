"""Stores and reads the sinks' watermarks in the database."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from sqlalchemy import Connection, select, text

from scoregate_processor.audit import tables
from scoregate_processor.audit.database import Database
from scoregate_processor.audit.schema_version import has_current_schema
from scoregate_processor.storage.watermarks import Watermark, wait_until_stored

_UPSERT = text("""
    INSERT INTO audit_watermarks (topic, kind, stored_until_us)
    VALUES (:topic, :kind, :stored_until_us)
    ON CONFLICT (topic) DO UPDATE SET stored_until_us = excluded.stored_until_us
    WHERE excluded.stored_until_us > audit_watermarks.stored_until_us
""")


def store_watermarks(connection: Connection, watermarks: Sequence[Watermark]) -> None:
    """A stored watermark never decreases. The order prevents a deadlock between two sinks."""
    if watermarks:
        connection.execute(_UPSERT, [watermark._asdict() for watermark in sorted(watermarks)])


def wait_for_watermarks(database: Database, kinds: Sequence[str], until: datetime) -> None:
    wait_until_stored(partial(_fetch_watermarks, database), kinds, until)


def _fetch_watermarks(database: Database) -> list[Watermark]:
    with database.open_connection() as connection:
        if not has_current_schema(connection):
            return []
        return [*map(Watermark._make, connection.execute(select(tables.watermarks)))]
