"""Row groups of the archive's Parquet files, which any process reads without the Delta log.

A slice names a file, so each file is read once. If compaction or an erasure removes the file,
the plan continues with the files that replaced it.
"""

from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

from scoregate_processor.replay.event_source import Position, RawEvent
from scoregate_processor.replay.recorded_decisions import summarize_decisions
from scoregate_processor.replay.result_rows import RecordedRow
from scoregate_processor.replay.slices import IncompleteSliceError, Slice
from scoregate_processor.storage.records import convert_to_microseconds
from scoregate_schemas.errors import InputError, ScoregateError

try:
    import pyarrow as pa
    from deltalake.fs import DeltaStorageHandler
    from pyarrow import compute
    from pyarrow.parquet import ParquetFile

    from scoregate_processor.archive import body_template
    from scoregate_processor.archive.store import Archive
    from scoregate_processor.archive.tables import TableSpec
except ImportError:  # on a Dask worker; the command line has checked its own process
    raise InputError("--archive needs the archive extra: pip install '.[archive]'") from None

_BATCH_BYTES = 2**20
_MAX_BATCH_ROWS = 1024
_READ_BUFFER_BYTES = 4 * 2**20  # for each column; each refill is one request to S3
_POSITION_COLUMNS = ("kafka_partition", "kafka_offset")


class TimeRange(NamedTuple):
    column: str
    since: datetime | None
    until: datetime | None

    def filter_rows(self, rows: Any, min_prefix: str = "", max_prefix: str = "") -> Any:
        """Null times are kept. With prefixes, each row describes a file, which may hold a match."""
        for time, prefix, compare in (
            (self.since, max_prefix, compute.greater_equal),
            (self.until, min_prefix, compute.less),
        ):
            if time and rows.num_rows:
                times_us = rows[prefix + self.column].cast(pa.int64())
                is_kept = compare(times_us, convert_to_microseconds(time)).fill_null(True)
                if prefix:
                    has_nulls = compute.greater(rows[f"null_count.{self.column}"], 0)
                    is_kept = compute.or_(is_kept, has_nulls.fill_null(True))
                rows = rows.filter(is_kept)
        return rows


class PartitionEnd(NamedTuple):
    """Offsets start again if a topic is recreated, so a later row exceeds one of these maxima."""

    partition: int
    offset: int
    log_time_us: int


@dataclass(frozen=True)
class ArchiveSlice:
    """The row groups of one file whose first row is in `rows`."""

    table_url: str
    time_ranges: tuple[TimeRange, ...]
    topic: str | None = None  # of the events
    partition_ends: tuple[PartitionEnd, ...] = ()  # of the events
    with_event_ids: bool = False  # of the decisions
    path: str = ""
    size_bytes: int = 0
    rows: range = range(0)

    @property
    def record_count(self) -> int:
        return len(self.rows)

    async def read_events(
        self, positions: Collection[Position] | None = None
    ) -> AsyncIterator[list[RawEvent]]:
        ends = {end.partition: end for end in self.partition_ends}
        columns = "event", *_POSITION_COLUMNS, "kafka_topic", "log_time"
        for rows in self._read_rows(columns):
            yield [
                RawEvent(data, partition, offset)
                for data, partition, offset, topic, log_time_us in rows
                if topic == self.topic
                and (end := ends.get(partition))
                and offset <= end.offset
                and log_time_us <= end.log_time_us
            ]

    async def read_decisions(self) -> AsyncIterator[list[RecordedRow]]:
        columns = "replay_id", "kafka_timestamp", *_POSITION_COLUMNS, "body_template"
        for rows in self._read_rows((*columns, *body_template.COLUMNS)):
            entries = (
                (body_template.restore_body(template, values), time_us // 1000, partition, offset)
                for replay_id, time_us, partition, offset, template, *values in rows
                if replay_id is None
            )
            yield summarize_decisions(entries, self.with_event_ids)

    def _read_rows(self, columns: Sequence[str]) -> Iterator[Iterable[tuple[Any, ...]]]:
        """Times are in microseconds."""
        names = [*dict.fromkeys([*columns, *(r.column for r in self.time_ranges)])]
        for batch in self._read_batches(names):
            for time_range in self.time_ranges:
                batch = time_range.filter_rows(batch)
            yield zip(*(_convert_column(batch[name]) for name in columns), strict=True)

    def _read_batches(self, columns: list[str]) -> Iterator[Any]:
        archive = Archive(self.table_url)
        with archive.translate_errors():
            try:
                sizes = {self.path: self.size_bytes}  # saves a request
                handler = DeltaStorageHandler(archive.name, archive.storage_options, sizes)
                source = handler.open_input_file(self.path)
                with ParquetFile(source, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False) as file:
                    for index, batch_size in self._list_row_groups(file.metadata):
                        yield from file.iter_batches(
                            batch_size, [index], columns, use_threads=False
                        )
            except FileNotFoundError:
                raise IncompleteSliceError from None
            except pa.ArrowInvalid as error:
                raise OSError(f"{self.path} is damaged: {error}") from None

    def _list_row_groups(self, metadata: Any) -> Iterator[tuple[int, int]]:
        """Yield the index of each, with the number of its rows that fill a batch."""
        first_row = 0
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            if first_row in self.rows:
                row_count = _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)
                yield index, min(max(1, row_count), _MAX_BATCH_ROWS)
            first_row += group.num_rows


class ArchivePlan:
    def __init__(self, archive: Archive, spec: TableSpec, template: ArchiveSlice) -> None:
        self._archive = archive
        self._spec = spec
        self._template = template
        self._missing_paths: set[str] = set()
        self._files = self._list_files()
        self.record_count = sum(file.record_count for file in self._files.values())

    async def iterate_rounds(self, max_records: int) -> AsyncIterator[Iterable[ArchiveSlice]]:
        group_size = self._spec.row_group_size
        slice_size = max(1, max_records // group_size) * group_size
        finished_paths: set[str] = set()
        while True:
            yield (
                replace(file, rows=file.rows[start : start + slice_size])
                for path, file in self._files.items()
                if path not in finished_paths
                for start in file.rows[::slice_size]
            )
            if not self._missing_paths:
                return
            finished_paths.update(self._files)
            self._files = self._list_files()
            if lost_paths := self._missing_paths & self._files.keys():
                raise ScoregateError(
                    f"cannot find {self._template.table_url}/{min(lost_paths)}, which the table "
                    "lists. With --scheduler, each worker must see the archive at the same URL"
                )
            self._missing_paths.clear()

    def report_incomplete(self, incomplete_slice: Slice) -> None:
        self._missing_paths.add(cast(ArchiveSlice, incomplete_slice).path)

    def _list_files(self) -> dict[str, ArchiveSlice]:
        """The log has each file's range of times, so files outside the range are never opened."""
        table = self._archive.load_table(self._spec)
        if "deletionVectors" in (table.protocol().reader_features or ()):
            raise ScoregateError(
                f"{self._template.table_url} uses deletion vectors, which replay cannot read"
            )
        with self._archive.translate_errors():
            actions = pa.table(table.get_add_actions(flatten=True))
        for time_range in self._template.time_ranges:
            actions = time_range.filter_rows(actions, "min.", "max.")
        columns = (actions[name].to_pylist() for name in ("path", "size_bytes", "num_records"))
        files = (
            replace(self._template, path=unquote(path), size_bytes=size, rows=range(row_count))
            for path, size, row_count in sorted(zip(*columns, strict=True))
        )
        return {file.path: file for file in files}


def _convert_column(column: Any) -> list[Any]:
    values: list[Any] = (
        column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
    ).to_pylist()
    return values
