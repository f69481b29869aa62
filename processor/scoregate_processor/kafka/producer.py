"""Writes records in batches, and reports when each one is durable."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from zlib import crc32

from aiokafka.errors import KafkaError, MessageSizeTooLargeError, RecordListTooLargeError

from scoregate_processor.kafka.aiokafka_patches import PatchedProducer
from scoregate_processor.kafka.config import Cluster, TopicKind
from scoregate_processor.kafka.connection import describe_error, open_client
from scoregate_processor.kafka.record import Headers
from scoregate_processor.runtime.task_group import ServiceTaskGroup, ensure_task_group
from scoregate_schemas.errors import ScoregateError

_MAX_BATCH_BYTES = 256 * 2**10
_RETRY_DELAY_SECONDS = 0.25
log = logging.getLogger(__name__)


class ProduceError(ScoregateError):
    """The producer stopped trying to write a record. It may still have reached the topic."""


class RecordTooLargeError(ProduceError):
    """The record exceeds the topic's `max.message.bytes`."""


type SuccessCallback = Callable[[], object]
type FailureCallback = Callable[[ProduceError], object]


@dataclass(slots=True)
class _PendingRecord:
    key: bytes | None
    value: bytes | None
    headers: Headers
    on_success: SuccessCallback | None
    on_failure: FailureCallback | None
    enqueue_time: float


@dataclass(slots=True)
class _PartitionQueue:
    topic: str
    partition: int
    records: deque[_PendingRecord] = field(default_factory=deque)
    retry_cause: str | None = None
    task: asyncio.Task[None] = field(init=False)


@asynccontextmanager
async def open_producer(
    cluster: Cluster,
    *kinds: TopicKind,
    task_group: ServiceTaskGroup | None = None,
    delivery_timeout_seconds: float | None = None,
) -> AsyncIterator[BatchProducer]:
    """Yield a producer for the topics of `kinds`.

    It retries a record for `delivery_timeout_seconds`, or indefinitely if that is None. Records
    that are pending when the block ends fail, so call `flush_records` first.
    """
    # Idempotence is off: aiokafka's idempotent producer never recovers from a rejected batch, and
    # our consumers handle duplicates.
    settings = {
        "acks": "all",
        "compression_type": None if cluster.compression == "none" else cluster.compression,
        "max_batch_size": _MAX_BATCH_BYTES,
        "request_timeout_ms": 10_000,
    }
    async with (
        ensure_task_group(task_group) as task_group,
        open_client(PatchedProducer, cluster, task_group, **settings) as client,
    ):
        for topic in map(cluster.get_topic, kinds):
            try:
                await client.partitions_for(topic)
            except KafkaError as error:
                raise ScoregateError(f"cannot write to {topic}: {describe_error(error)}") from None
        producer = BatchProducer(client, task_group, delivery_timeout_seconds)
        try:
            yield producer
        finally:
            producer.abandon_records()


class BatchProducer:
    """Keeps a queue for each partition, with one batch in flight. New records form the next batch.

    Batches therefore grow with the load, a single record is sent without delay, and a stalled
    partition or topic does not block the others.
    """

    def __init__(
        self, producer: Any, task_group: ServiceTaskGroup, delivery_timeout_seconds: float | None
    ) -> None:
        self.pending_bytes = 0
        self._producer = producer
        self._task_group = task_group
        self._delivery_timeout_seconds = delivery_timeout_seconds
        self._queues: dict[tuple[str, int], _PartitionQueue] = {}
        self._partition_counts: dict[str, int] = {}
        self._progress_event = asyncio.Event()
        producer.client.cluster.add_listener(lambda _: self._partition_counts.clear())

    @property
    def retry_cause(self) -> str | None:
        """Why writes are being retried, or None if none are."""
        return next(filter(None, (queue.retry_cause for queue in self._queues.values())), None)

    def get_partition_count(self, topic: str) -> int:
        if topic not in self._partition_counts:
            partitions = self._producer.client.cluster.partitions_for_topic(topic)
            self._partition_counts[topic] = len(partitions) if partitions else 1
        return self._partition_counts[topic]

    def select_partition(self, topic: str, key: bytes) -> int:
        return crc32(key) % self.get_partition_count(topic)

    def enqueue_record(
        self,
        topic: str,
        partition: int,
        key: bytes | None,
        value: bytes | None,
        headers: Headers = (),
        on_success: SuccessCallback | None = None,
        on_failure: FailureCallback | None = None,
    ) -> None:
        """Queue a record without blocking. The caller must limit `pending_bytes`.

        `on_success` is called once all in-sync replicas have the record. Without `on_failure`, the
        record is retried indefinitely. An exception in a callback fails the task group.
        `partition` is taken modulo the topic's partition count.
        """
        queue = self._queues.get((topic, partition))
        if queue is None:
            queue = self._queues[topic, partition] = _PartitionQueue(topic, partition)
            queue.task = self._task_group.start_task(self._drain_queue(queue))
        queue.records.append(
            _PendingRecord(key, value, headers, on_success, on_failure, time.monotonic())
        )
        self.pending_bytes += len(value or b"")

    async def send_record(
        self, topic: str, key: bytes, value: bytes, headers: Headers = ()
    ) -> None:
        """Write one record and wait until it is durable. Raises `ProduceError`."""
        results: asyncio.Queue[ProduceError | None] = asyncio.Queue()
        partition, put_result = self.select_partition(topic, key), results.put_nowait
        self.enqueue_record(
            topic, partition, key, value, headers, lambda: put_result(None), put_result
        )
        if error := await results.get():
            raise error

    async def flush_records(self, max_pending_bytes: int = 0) -> None:
        """Wait until at most `max_pending_bytes` are pending; with 0, until no record is."""
        while self.pending_bytes > max_pending_bytes or (self._queues and not max_pending_bytes):
            self._progress_event.clear()
            await self._progress_event.wait()

    def abandon_records(self, *topics: str) -> None:
        """Fail the pending records for `topics`, or for all topics if none is given."""
        for queue in list(self._queues.values()):
            if queue.topic in topics or not topics:
                queue.task.cancel()
                del self._queues[queue.topic, queue.partition]
                message = f"stopped before Kafka acknowledged the record for {queue.topic}"
                while queue.records:
                    if on_failure := self._pop_record(queue).on_failure:
                        on_failure(ProduceError(message))
        self._progress_event.set()

    async def _drain_queue(self, queue: _PartitionQueue) -> None:
        max_records: int | None = None
        while queue.records:
            batch = self._build_batch(queue, max_records)
            try:
                await self._send_batch(queue, batch)
            except MessageSizeTooLargeError, RecordListTooLargeError:
                max_records = max(1, batch.record_count() // 2)
                if batch.record_count() == 1:
                    await self._handle_oversized_record(queue)
            except KafkaError as error:
                await self._wait_before_retry(queue, describe_error(error))
            else:
                queue.retry_cause = None
                # A busy queue never empties, so its batch size has to recover here.
                max_records = max_records and min(2 * max_records, _MAX_BATCH_BYTES)
                for _ in range(batch.record_count()):
                    if on_success := self._pop_record(queue).on_success:
                        on_success()
            self._progress_event.set()
        del self._queues[queue.topic, queue.partition]

    def _build_batch(self, queue: _PartitionQueue, max_records: int | None) -> Any:
        batch, now_ms = self._producer.create_batch(), int(time.time() * 1000)
        for record in islice(queue.records, max_records):
            metadata = batch.append(
                timestamp=now_ms, key=record.key, value=record.value, headers=[*record.headers]
            )
            if metadata is None:  # The batch is full.
                break
        batch.close()
        return batch

    async def _send_batch(self, queue: _PartitionQueue, batch: Any) -> None:
        if queue.partition >= self.get_partition_count(queue.topic):  # It may be a new partition.
            await self._producer.client.force_metadata_update()
        elif (
            len(self._queues) == 1
            and queue.retry_cause is None
            and await self._producer.try_send_batch(batch, queue.topic, queue.partition)
        ):
            return
        partition = queue.partition % len(await self._producer.partitions_for(queue.topic))
        await (await self._producer.send_batch(batch, queue.topic, partition=partition))

    async def _handle_oversized_record(self, queue: _PartitionQueue) -> None:
        record = queue.records[0]
        cause = f"a record of {len(record.value or b'')} bytes is over its max.message.bytes"
        if record.on_failure:
            self._pop_record(queue)
            record.on_failure(RecordTooLargeError(f"cannot write to {queue.topic}: {cause}"))
        else:
            queue.records.rotate(-1)  # Send the others while it waits for a higher limit.
            await self._wait_before_retry(queue, cause)

    async def _wait_before_retry(self, queue: _PartitionQueue, cause: str) -> None:
        queue.retry_cause = f"cannot write to {queue.topic}: {cause}"
        log.warning("a write failed", extra={"topic": queue.topic, "cause": cause})
        if self._delivery_timeout_seconds is not None:
            cutoff_time = time.monotonic() - self._delivery_timeout_seconds
            while queue.records and (record := queue.records[0]).enqueue_time < cutoff_time:
                if record.on_failure is None:
                    break
                self._pop_record(queue)
                record.on_failure(ProduceError(queue.retry_cause))
        await asyncio.sleep(_RETRY_DELAY_SECONDS)

    def _pop_record(self, queue: _PartitionQueue) -> _PendingRecord:
        record = queue.records.popleft()
        self.pending_bytes -= len(record.value or b"")
        return record
