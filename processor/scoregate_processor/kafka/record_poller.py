"""The consume loop: polls records and passes them to the handler while there is capacity."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiokafka import errors

from scoregate_processor.kafka.assignment import Assignment
from scoregate_processor.kafka.connection import describe_error
from scoregate_processor.kafka.deferred_records import DeferredRecords
from scoregate_processor.kafka.handler import DoneCallback, Handler, RecordBatch
from scoregate_processor.kafka.offset_reset import reset_offsets
from scoregate_processor.kafka.poison_detector import PoisonDetector
from scoregate_processor.kafka.record import LARGE_RECORD_BYTES, MAX_POLL_RECORDS, KafkaRecord
from scoregate_schemas.errors import ScoregateError

_YIELD_INTERVAL_SECONDS = 0.01  # Heartbeats and writes share the event loop.
_MAX_BATCH_BYTES = 256 * 2**10  # A handler may parse a whole batch at once.
_RETRY_DELAY_SECONDS = 0.25
log = logging.getLogger(__name__)


class RecordPoller:
    def __init__(
        self,
        consumer: Any,
        group_id: str,
        get_assignment: Callable[[], Assignment],
        handler: Handler,
        deferred_records: DeferredRecords,
        poison_detector: PoisonDetector | None,
    ) -> None:
        """A rebalance can end the assignment at any `await`. `get_assignment` returns the last."""
        self._consumer = consumer
        self._group_id = group_id
        self._get_assignment = get_assignment
        self._handler = handler
        self._deferred_records = deferred_records
        self._poison_detector = poison_detector
        self._max_poll_records = MAX_POLL_RECORDS
        self._next_yield_time: float | None = None

    async def consume_records(self) -> None:
        next_sync_time = 0.0
        while True:
            polled = await self._poll_records()
            assignment = self._get_assignment()
            if self._poison_detector and assignment.ledgers and not assignment.attempt_trackers:
                await self._poison_detector.load_attempt_counts(assignment)
            while polled:  # Removing each list frees its values before the next poll.
                topic_partition = next(iter(polled))
                await self._dispatch_records(
                    assignment, topic_partition, polled.pop(topic_partition)
                )
            if time.monotonic() > next_sync_time:
                await self._sync_positions(assignment)
                next_sync_time = time.monotonic() + 1

    async def _dispatch_records(
        self, assignment: Assignment, topic_partition: Any, records: list[KafkaRecord]
    ) -> None:
        if (ledger := assignment.ledgers.get(topic_partition)) is None:
            return
        tracker = assignment.attempt_trackers.get(topic_partition)
        is_tracked = tracker and (
            not tracker.has_started or tracker.should_isolate(records[0].offset)
        )
        detector = self._poison_detector if is_tracked else None
        self._max_poll_records = min(2 * self._max_poll_records, assignment.limits.max_poll_records)
        batch: list[tuple[KafkaRecord, DoneCallback]] = []  # It is empty at every `await`.
        batch_bytes = 0
        for record in records:
            if assignment.is_full:
                await assignment.wait_for_capacity()
            if not assignment.is_active:
                return
            size_bytes = len(record.value or b"")
            if is_large := size_bytes > LARGE_RECORD_BYTES:
                self._max_poll_records = 1
            if detector and await detector.intercept_record(assignment, topic_partition, record):
                continue
            if is_large and self._deferred_records.should_defer(assignment, size_bytes):
                self._deferred_records.defer_record(
                    assignment, topic_partition, record.offset, size_bytes
                )
            else:
                batch.append((record, assignment.open_record(ledger, record.offset, size_bytes)))
            batch_bytes += size_bytes
            is_last = record is records[-1]
            if is_last or detector or batch_bytes > _MAX_BATCH_BYTES or assignment.is_full:
                await self._handle_batch(batch)
                batch, batch_bytes = [], 0

    async def _handle_batch(self, batch: RecordBatch) -> None:
        """Time spent waiting for records does not count, so one fetch leads to one write."""
        start_time = time.monotonic()
        if (yield_time := self._next_yield_time) is None:
            yield_time = self._next_yield_time = start_time + _YIELD_INTERVAL_SECONDS
            asyncio.get_running_loop().call_soon(self._clear_yield_time)
        self._handler.handle_records(batch)
        end_time = time.monotonic()
        if end_time - start_time > _YIELD_INTERVAL_SECONDS:  # The loop cannot yield within a batch.
            self._max_poll_records = max(1, len(batch) // 2)
        if end_time > yield_time:
            await asyncio.sleep(0)

    def _clear_yield_time(self) -> None:
        self._next_yield_time = None

    async def _poll_records(self) -> dict[Any, list[KafkaRecord]]:
        try:
            polled: dict[Any, list[KafkaRecord]] = await self._consumer.getmany(
                timeout_ms=1000, max_records=self._max_poll_records
            )
        except (errors.NoOffsetForPartitionError, errors.OffsetOutOfRangeError) as error:
            await reset_offsets(self._consumer, self._group_id, self._get_assignment(), error)
        except errors.KafkaError as error:
            if not self._is_recoverable(error):
                message = f"cannot consume as group {self._group_id}: {describe_error(error)}"
                raise ScoregateError(message) from None
            log.warning("a poll failed", extra={"cause": describe_error(error)})
            await asyncio.sleep(_RETRY_DELAY_SECONDS)
        else:
            return polled
        return {}

    def _is_recoverable(self, error: Any) -> bool:
        # aiokafka raises the base class for a coordinator's error code that it does not handle.
        if type(error) is errors.KafkaError:
            return bool(self._consumer.is_coordinator_running)
        return bool(error.retriable)

    async def _sync_positions(self, assignment: Assignment) -> None:
        """Move the ledgers past transaction markers and aborted records, so lag can reach zero.

        Call it between polls, when every record before the consumer's position has been opened.
        """
        with suppress(TimeoutError, errors.KafkaError):
            async with asyncio.timeout(0.05):
                for topic_partition, ledger in assignment.ledgers.items():
                    if not assignment.is_active:
                        return
                    if self._consumer.highwater(topic_partition) is not None:
                        position = await self._consumer.position(topic_partition)
                        if assignment.is_active:
                            ledger.position = position
