"""The archive as the store of a sink."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from prometheus_client import Counter

from scoregate_processor.archive import tables
from scoregate_processor.archive.appender import ConsumedRow, TableAppender
from scoregate_processor.archive.compaction import Compactor
from scoregate_processor.archive.erasure import ErasureFilter
from scoregate_processor.archive.fence import purge_files
from scoregate_processor.archive.rows import CONVERTERS, Row, convert_timestamp
from scoregate_processor.archive.store import Archive, retry_conflicts
from scoregate_processor.archive.watermarks import store_watermarks
from scoregate_processor.kafka.assignment import InFlightLimits
from scoregate_processor.kafka.config import TopicKind
from scoregate_processor.kafka.record import KafkaRecord
from scoregate_processor.runtime.loop import run_in_daemon_thread
from scoregate_processor.storage.errors import TransientStoreError
from scoregate_processor.storage.record_store import RowsByKind, SinkMetrics, SinkSettings
from scoregate_processor.storage.watermarks import Watermark
from scoregate_schemas.errors import ScoregateError

_PROBE_INTERVAL_SECONDS = 5
_MIN_COMPACTION_INTERVAL_SECONDS = 2
_VACUUM_INTERVAL_SECONDS = 3600

METRICS = SinkMetrics("scoregate_archive", "store_up")
COMPACTED = Counter("scoregate_archive_compacted_files", "Small files merged.", ["table"])
MAINTENANCE_FAILURES = Counter(
    "scoregate_archive_maintenance_failures", "Compactions and vacuums that failed."
)
log = logging.getLogger(__name__)


class TableWriter:
    def __init__(self, archive: Archive, spec: tables.TableSpec) -> None:
        self._archive = archive
        self._spec = spec
        self.appender = TableAppender(archive, spec)
        self._filter = ErasureFilter(archive, spec)
        self._has_failed = False

    def write_records(self, records: Sequence[ConsumedRow]) -> None:
        retry_conflicts(partial(self._attempt_write, records))

    def _attempt_write(self, records: Sequence[ConsumedRow]) -> None:
        try:
            new_count, stored_count = self.appender.append_records(
                records, self._filter.drop_erased_rows
            )
            erased_count = new_count - stored_count
            METRICS.count_rows(
                self._spec.name, stored_count, len(records) - new_count, erased_count
            )
            # A failed attempt may have left a file with records that have since been erased.
            if self._has_failed and stored_count < len(records) and self._filter.has_tombstones:
                purge_files(self._archive, self._spec)
        except TransientStoreError:
            self._has_failed = True
            raise
        self._has_failed = False


class ArchiveStore:
    def __init__(self, archive: Archive, has_events: bool, flush_interval_seconds: float) -> None:
        self.name = archive.name
        self.settings = SinkSettings(
            "archive",
            METRICS,
            InFlightLimits(65_536, 64 * 2**20, max_poll_records=512, keeps_order=True),
            flush_interval_seconds,
            _PROBE_INTERVAL_SECONDS,
            slow_write_seconds=30,
            # Workers must not take a group that reads the events for one that decides them.
            commit_label="decisions=-",
            client_id="scoregate-archive",
        )
        kinds = [kind for kind in CONVERTERS if has_events or kind != "responses"]
        self.converters: Mapping[TopicKind, Callable[[KafkaRecord], ConsumedRow]] = {
            kind: partial(_convert_record, CONVERTERS[kind][1]) for kind in kinds
        }
        self._archive = archive
        self._specs = {kind: CONVERTERS[kind][0] for kind in kinds}
        self._writers: dict[TopicKind, TableWriter] = {}

    def open(self) -> str:
        """Each archive has its own group, so that no other archive takes some of its records."""
        self._writers = {
            kind: TableWriter(self._archive, spec) for kind, spec in self._specs.items()
        }
        return f"archive.{str(self._writers['decisions'].appender.table_id)[:8]}"

    def store_rows(self, rows: RowsByKind, watermarks: Sequence[Watermark]) -> None:
        for kind, writer in self._writers.items():
            if kind in rows:
                writer.write_records(rows[kind])
                del rows[kind]
        store_watermarks(self._archive, watermarks, self.settings.flush_interval_seconds)

    async def maintain_tables(self, is_leader: Callable[[TopicKind], bool]) -> None:
        compactors = {kind: Compactor(self._archive, spec) for kind, spec in self._specs.items()}
        vacuum_times = dict.fromkeys(compactors, 0.0)
        interval = max(self.settings.flush_interval_seconds, _MIN_COMPACTION_INTERVAL_SECONDS)
        while True:
            await asyncio.sleep(interval)
            for kind in filter(is_leader, compactors):
                name = self._specs[kind].name
                try:
                    merged_count = await run_in_daemon_thread(compactors[kind].compact_files)
                    COMPACTED.labels(name).inc(merged_count)
                    if time.monotonic() >= vacuum_times[kind]:
                        await run_in_daemon_thread(compactors[kind].vacuum_files)
                        vacuum_times[kind] = time.monotonic() + _VACUUM_INTERVAL_SECONDS
                except ScoregateError as error:  # no record is at risk, and the next round retries
                    MAINTENANCE_FAILURES.inc()
                    log.warning("cannot compact", extra={"table": name, "cause": str(error)})

    def close(self) -> None:
        """The tables hold no connection that needs closing."""


def _convert_record(convert: Callable[[KafkaRecord], Row], record: KafkaRecord) -> ConsumedRow:
    timestamp_us = convert_timestamp(record.timestamp)
    return ConsumedRow(record.topic, record.partition, record.offset, timestamp_us, convert(record))
