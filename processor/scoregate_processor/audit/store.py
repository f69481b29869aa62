"""Writes a batch of rows in one transaction."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Table

from scoregate_processor.audit.bulk import insert_new_rows
from scoregate_processor.audit.database import Database
from scoregate_processor.audit.erasure import drop_erased_rows
from scoregate_processor.audit.rows import Batch
from scoregate_processor.audit.schema_version import has_current_schema, migrate_schema
from scoregate_processor.audit.watermarks import store_watermarks
from scoregate_processor.storage.watermarks import Watermark


class RowCounts(NamedTuple):
    stored: int
    duplicate: int
    erased: int


def store_batch(
    database: Database, batch: Batch, watermarks: Sequence[Watermark] = ()
) -> dict[Table, RowCounts]:
    """Store the rows that are new and not erased. Create or migrate the schema if necessary."""
    while True:
        with database.begin_transaction() as connection:
            # Checked every time, because a later release or a restore may have changed the schema.
            if has_current_schema(connection):
                counts = {}
                for table, rows in drop_erased_rows(connection, batch).items():
                    stored_count = insert_new_rows(connection, table, rows)
                    erased_count = len(batch[table]) - len(rows)
                    counts[table] = RowCounts(stored_count, len(rows) - stored_count, erased_count)
                store_watermarks(connection, watermarks)
                return counts
        migrate_schema(database)
