"""Collects records into batches, and acknowledges each record once the store has it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection

from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.dead_letters import publish_dead_letter
from scoregate_processor.kafka.handler import DoneCallback, RecordBatch
from scoregate_processor.kafka.producer import BatchProducer
from scoregate_processor.runtime.loop import wait_with_timeout
from scoregate_processor.storage.record_store import RecordStore, RowsByKind
from scoregate_processor.storage.watermarks import WatermarkTracker
from scoregate_processor.storage.writer import StoreWriter
from scoregate_schemas.errors import InputError


class RecordBatcher:
    """The record handler of a sink's consumer group."""

    def __init__(
        self,
        cluster: Cluster,
        producer: BatchProducer,
        store: RecordStore,
        writer: StoreWriter,
        trackers: Collection[WatermarkTracker],
    ) -> None:
        self._converters = {
            cluster.get_topic(kind): (kind, convert) for kind, convert in store.converters.items()
        }
        self._settings = store.settings
        self._trackers = trackers
        self._dead_letter_topic = cluster.get_topic("dead-letters")
        self._producer = producer
        self._writer = writer
        self._flush_event = asyncio.Event()
        self._start_batch()

    def handle_records(self, batch: RecordBatch) -> None:
        for record, on_done in batch:
            kind, convert = self._converters[record.topic]
            try:
                row = convert(record)
            except InputError as error:
                topic = self._dead_letter_topic
                publish_dead_letter(self._producer, topic, record, str(error), on_done)
                continue
            self._rows[kind].append(row)
            self._callbacks.append(on_done)
            self._size_bytes += len(record.value or b"")
        limits = self._settings.limits
        if (
            len(self._callbacks) >= limits.max_records // 2
            or self._size_bytes >= limits.max_bytes // 2
        ):
            self.request_flush()

    def abandon_records(self) -> None:
        self._start_batch()
        self._producer.abandon_records(self._dead_letter_topic)

    def request_flush(self) -> None:
        self._flush_event.set()

    async def flush_periodically(self) -> None:
        """An empty batch is written between flushes, so that an idle sink detects an outage."""
        while True:
            flush_time = time.monotonic() + self._settings.flush_interval_seconds
            while flush_time - time.monotonic() > self._settings.probe_interval_seconds:
                if await self._wait_for_request(self._settings.probe_interval_seconds):
                    break
                await self._write_rows({})
            await self._wait_for_request(flush_time - time.monotonic())
            self._flush_event.clear()
            await self._flush_batch()

    async def _wait_for_request(self, timeout_seconds: float) -> bool:
        await wait_with_timeout(timeout_seconds, self._flush_event.wait())
        return self._flush_event.is_set()

    async def _flush_batch(self) -> None:
        rows, callbacks = self._rows, self._callbacks
        self._start_batch()
        await self._write_rows(rows)
        for on_done in callbacks:
            on_done()

    async def _write_rows(self, rows: RowsByKind) -> None:
        await self._writer.write_batch(rows, [tracker.watermark for tracker in self._trackers])

    def _start_batch(self) -> None:
        self._rows: RowsByKind = defaultdict(list)
        self._callbacks: list[DoneCallback] = []
        self._size_bytes = 0
