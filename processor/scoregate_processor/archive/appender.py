"""Appends Kafka records to a table, each once.

A commit holds its rows together with each partition's next offset, as Delta application
transactions. Of two commits that start from one snapshot and name one partition, the second fails.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake

from scoregate_processor.archive.rows import Row
from scoregate_processor.archive.store import Archive, build_write_config, retry_conflicts
from scoregate_processor.archive.tables import TableSpec
from scoregate_schemas.errors import ScoregateError


class ConsumedRow(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp_us: int
    row: Row


class PartitionProgress(NamedTuple):
    next_offset: int = 0
    log_time_us: int = 0


type ProgressByPartition = dict[tuple[str, int], PartitionProgress]


def select_new_rows(records: Iterable[ConsumedRow], progress: ProgressByPartition) -> list[Row]:
    """Return those after `progress`, with their `POSITION_COLUMNS`, and advance `progress`.

    A partition's records must be in order, and must leave no gap after its progress.
    """
    rows = []
    positions: dict[tuple[str, int], tuple[int, int]] = dict(progress)
    for topic, partition, offset, timestamp_us, row in records:
        next_offset, log_time_us = positions[topic, partition]
        # Offsets start again if a topic is recreated, and then only the time shows a new record.
        if timestamp_us > log_time_us:
            log_time_us = timestamp_us
        elif offset < next_offset:
            continue
        positions[topic, partition] = offset + 1, log_time_us
        rows.append((*row, topic, partition, offset, timestamp_us, log_time_us))
    progress.update({key: PartitionProgress(*values) for key, values in positions.items()})
    return rows


class TableAppender:
    def __init__(self, archive: Archive, spec: TableSpec) -> None:
        self.spec = spec
        self.table = archive.ensure_table(spec)
        self.table_id = self.table.metadata().id
        self._archive = archive

    def append_records(
        self,
        records: Sequence[ConsumedRow],
        filter_rows: Callable[[DeltaTable, list[Row]], list[Row]],
    ) -> tuple[int, int]:
        """Return the number of new records, and the number of them that `filter_rows` has kept.

        It gets the snapshot on which the commit is based. Raise `ConflictError`.
        """
        self._refresh_snapshot()
        with self._archive.translate_errors():
            partitions = {(record.topic, record.partition) for record in records}
            stored_progress = {key: self._read_progress(*key) for key in partitions}
        progress = stored_progress.copy()
        if not (new_rows := select_new_rows(records, progress)):
            return 0, 0
        kept_rows = filter_rows(self.table, new_rows)
        transactions = [
            Transaction(app_id, version)
            for key, values in progress.items()
            if values != stored_progress[key]
            for app_id, version in zip(_list_app_ids(*key), values, strict=True)
        ]
        append_batch(
            self._archive, self.spec, self.table, build_batch(self.spec, kept_rows), transactions
        )
        return len(new_rows), len(kept_rows)

    def _refresh_snapshot(self) -> None:
        """An incremental update would not notice that the table has been deleted."""
        table = self._archive.find_table(self.spec)
        if not table or table.metadata().id != self.table_id:
            url = self._archive.get_table_url(self.spec.name)
            raise ScoregateError(f"{url} was removed or replaced while in use")
        self.table = table

    def _read_progress(self, topic: str, partition: int) -> PartitionProgress:
        versions = map(self.table.transaction_version, _list_app_ids(topic, partition))
        return PartitionProgress(*(version or 0 for version in versions))


def build_batch(spec: TableSpec, rows: Sequence[Row]) -> pa.Table:
    types = spec.row_columns
    values = zip(*rows, strict=True) if rows else [()] * len(types)
    columns = {
        name: pa.array(column, types[name]) for name, column in zip(types, values, strict=True)
    }
    date_column = {"date": columns[spec.date_source].cast(pa.date32())} if spec.date_source else {}
    return pa.table(date_column | columns)


def append_rows(archive: Archive, spec: TableSpec, rows: Sequence[Row]) -> None:
    """For a table whose rows are not from Kafka."""
    batch = build_batch(spec, rows)
    retry_conflicts(lambda: append_batch(archive, spec, archive.ensure_table(spec), batch))


def append_batch(
    archive: Archive,
    spec: TableSpec,
    table: DeltaTable,
    batch: pa.Table,
    transactions: Sequence[Transaction] = (),
) -> None:
    with archive.translate_errors():
        write_deltalake(
            table,
            batch,
            mode="append",
            writer_properties=spec.build_writer_properties(),
            commit_properties=CommitProperties(app_transactions=list(transactions)),
            session_config=build_write_config(spec),
        )


def _list_app_ids(topic: str, partition: int) -> list[str]:
    return [f"scoregate:{topic}:{partition}:{field}" for field in PartitionProgress._fields]
