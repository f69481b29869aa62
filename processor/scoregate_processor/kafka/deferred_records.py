"""Defers large records for which there is no capacity, so that small records can pass them.

Only a deferred record's position stays in memory. A second consumer fetches its value again once
there is capacity. Its offset stays open in the ledger, so no commit moves past it.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import dataclass
from typing import Any

from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from scoregate_processor.kafka.assignment import Assignment
from scoregate_processor.kafka.connection import describe_error
from scoregate_processor.kafka.handler import DoneCallback, Handler
from scoregate_processor.kafka.ledger import Ledger
from scoregate_processor.kafka.metrics import LOST_RECORDS
from scoregate_processor.kafka.record import KafkaRecord
from scoregate_schemas.errors import ScoregateError

# Called with aiokafka's consumer settings.
type ConsumerFactory = Callable[..., AbstractAsyncContextManager[Any]]

_RETRY_DELAY_SECONDS = 1
# Across a smaller gap, reading on is cheaper than a seek, which decompresses the batch again.
_MIN_SEEK_DISTANCE = 100
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _DeferredRecord:
    assignment: Assignment
    ledger: Ledger
    topic_partition: Any
    offset: int
    size_bytes: int
    on_done: DoneCallback


class DeferredRecords:
    def __init__(self, open_consumer: ConsumerFactory, group_id: str, handler: Handler) -> None:
        self._open_consumer = open_consumer
        self._group_id = group_id
        self._handler = handler
        self._queue: deque[_DeferredRecord] = deque()
        self._enqueue_event = asyncio.Event()

    def should_defer(self, assignment: Assignment, size_bytes: int) -> bool:
        """Large records keep their order, so that a stream of new ones cannot starve older ones."""
        return bool(self._queue) or not assignment.has_large_capacity(size_bytes)

    def defer_record(
        self, assignment: Assignment, topic_partition: Any, offset: int, size_bytes: int
    ) -> None:
        ledger = assignment.ledgers[topic_partition]
        on_done = assignment.open_record(ledger, offset, 0)
        self._queue.append(
            _DeferredRecord(assignment, ledger, topic_partition, offset, size_bytes, on_done)
        )
        self._enqueue_event.set()

    async def dispatch_records(self) -> None:
        """Pass deferred records to the handler as capacity allows, indefinitely."""
        async with aclosing(self._fetch_records()) as results:
            async for deferred, record in results:
                self._dispatch_record(deferred, record)

    async def _fetch_records(self) -> AsyncGenerator[tuple[_DeferredRecord, KafkaRecord | None]]:
        """The second consumer is connected only while records are deferred."""
        while True:
            while not self._queue:
                self._enqueue_event.clear()
                await self._enqueue_event.wait()
            try:
                async with self._open_consumer(auto_offset_reset="none") as consumer:
                    while self._queue:
                        deferred = self._queue[0]
                        await deferred.assignment.wait_for_large_capacity(deferred.size_bytes)
                        yield deferred, await _fetch_record(consumer, deferred)
                        self._queue.popleft()
            except (ScoregateError, KafkaError) as error:
                log.warning("cannot fetch a large record", extra={"cause": describe_error(error)})
                await asyncio.sleep(_RETRY_DELAY_SECONDS)

    def _dispatch_record(self, deferred: _DeferredRecord, record: KafkaRecord | None) -> None:
        assignment = deferred.assignment
        if assignment.is_released:
            return
        if record is None:
            topic, partition = deferred.topic_partition
            LOST_RECORDS.labels(self._group_id, topic).inc()
            fields = {"topic": topic, "partition": partition, "offset": deferred.offset, "lost": 1}
            log.error("retention removed unread records", extra=fields)
            deferred.on_done()
        else:
            assignment.load_record(deferred.ledger, deferred.offset, deferred.size_bytes)
            self._handler.handle_records([(record, deferred.on_done)])


async def _fetch_record(consumer: Any, deferred: _DeferredRecord) -> KafkaRecord | None:
    """Return None if the record no longer exists, or if its partition has been released."""
    topic_partition, offset = deferred.topic_partition, deferred.offset
    if topic_partition not in consumer.assignment():
        consumer.assign([topic_partition])
        consumer.seek(topic_partition, offset)
    elif not 0 <= offset - await consumer.position(topic_partition) < _MIN_SEEK_DISTANCE:
        consumer.seek(topic_partition, offset)
    while not deferred.assignment.is_released:
        try:
            polled = await consumer.getmany(timeout_ms=1000, max_records=1)
        except OffsetOutOfRangeError as error:
            if error.args[0][topic_partition] == offset:
                return None
            consumer.seek(topic_partition, offset)
            continue
        for record in polled.get(topic_partition, ()):
            if record.offset >= offset:
                return record if record.offset == offset else None
    return None
