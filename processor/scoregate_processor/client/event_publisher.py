"""Publishes a client's events and receipts, in bounded memory even while Kafka is down."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from itertools import batched
from typing import Literal, NamedTuple

from scoregate_processor.kafka.config import Cluster, TopicKind
from scoregate_processor.kafka.producer import BatchProducer, FailureCallback, ProduceError
from scoregate_processor.kafka.record import Headers
from scoregate_processor.runtime.loop import wait_with_timeout
from scoregate_schemas import Receipt
from scoregate_schemas.codec import get_utc_now

_FLUSH_TIMEOUT_SECONDS = 5
# Each Kafka request costs the client, the broker and a worker as much CPU time as several events.
_LINGER_SECONDS_PER_EVENT = 0.001
_MAX_LINGER_SECONDS = 0.03
_MAX_BATCH_RECORDS = 64  # a larger burst is spread over the partitions, and so over the workers
log = logging.getLogger(__name__)


class _QueuedRecord(NamedTuple):
    topic: str
    key: bytes
    value: bytes
    headers: Headers
    on_failure: FailureCallback


class EventPublisher:
    """Publishes concurrent events as one batch, and each batch to the next partition.

    The minimum interval between batches, the *linger*, grows with the number of concurrent events,
    and is zero for a single one. Records are queued until `attach_producer` is called.
    """

    def __init__(
        self,
        cluster: Cluster,
        kind: TopicKind,
        *,
        count_failure: Callable[[str, str], None],
        is_queue_full: Callable[[], bool],
    ) -> None:
        """`count_failure` gets the id of each event that is not published, and the cause."""
        self._events_topic = cluster.get_topic(kind)
        self._receipts_topic = cluster.get_topic("receipts")
        self._count_failure = count_failure
        self._is_queue_full = is_queue_full
        self._producer: BatchProducer | None = None
        self._queued_records: list[_QueuedRecord] = []
        self._queued_bytes = 0
        self._linger_timer: asyncio.Handle | None = None
        self._max_linger_seconds = _MAX_LINGER_SECONDS
        self._batch_index = random.getrandbits(16)
        self._last_batch_time = 0.0
        self._last_batch_size = 0

    @property
    def pending_bytes(self) -> int:
        return self._queued_bytes + (self._producer.pending_bytes if self._producer else 0)

    def attach_producer(self, producer: BatchProducer) -> None:
        self._producer = producer
        self._send_queued_records()

    def publish_event(
        self,
        event_id: str,
        event: bytes,
        headers: Headers,
        on_failure: FailureCallback | None = None,
        pending_count: int = _MAX_BATCH_RECORDS,
    ) -> None:
        """`pending_count` events await a decision, including this one.

        Omit it if no caller waits for this event, which can then have the longest linger.
        """

        def handle_failure(error: ProduceError) -> None:
            self._count_failure(event_id, str(error))
            if on_failure:
                on_failure(error)

        if self._is_queue_full():
            handle_failure(ProduceError(f"{self.pending_bytes} bytes are already queued for Kafka"))
        else:
            topic, key = self._events_topic, event_id.encode()
            self._queue_record(
                _QueuedRecord(topic, key, event, headers, handle_failure), pending_count
            )

    def publish_receipt(
        self,
        event_id: str,
        delivered: Literal["answer", "nothing"],
        cause: str,
        released_chars: int = 0,
    ) -> None:
        receipt = Receipt(
            event_id=event_id,
            at=get_utc_now(),
            delivered=delivered,
            released_chars=released_chars or None,
            cause=cause,
        )

        def log_receipt(_: ProduceError | None = None) -> None:
            fields = receipt.model_dump(mode="json")
            log.error("a receipt was not published", extra={"receipt": fields})

        if self._producer is None and self._is_queue_full():
            log_receipt()
        else:
            topic, key = self._receipts_topic, event_id.encode()
            self._queue_record(_QueuedRecord(topic, key, receipt.encode(), (), log_receipt), 1)

    async def flush_records(self) -> None:
        """Wait briefly for Kafka. The producer reports the remaining records when it closes."""
        self._max_linger_seconds = 0  # a later record must reach the producer before it closes
        if self._producer:
            self._send_queued_records()
            await wait_with_timeout(_FLUSH_TIMEOUT_SECONDS, self._producer.flush_records())
        for record in self._take_queued_records():
            record.on_failure(ProduceError("the client closed before it connected to Kafka"))

    def _queue_record(self, record: _QueuedRecord, pending_count: int) -> None:
        self._queued_records.append(record)
        self._queued_bytes += len(record.value)
        if self._producer is None or self._linger_timer:
            return
        other_event_count = max(pending_count, self._last_batch_size) - 1
        linger_seconds = min(
            other_event_count * _LINGER_SECONDS_PER_EVENT, self._max_linger_seconds
        )
        if (delay_seconds := self._last_batch_time + linger_seconds - time.monotonic()) > 0:
            loop = asyncio.get_running_loop()
            self._linger_timer = loop.call_later(delay_seconds, self._send_queued_records)
        else:
            self._send_queued_records()

    def _take_queued_records(self) -> list[_QueuedRecord]:
        if self._linger_timer:
            self._linger_timer.cancel()
        records, self._queued_records = self._queued_records, []
        self._linger_timer, self._queued_bytes = None, 0
        return records

    def _send_queued_records(self) -> None:
        producer = self._producer
        assert producer
        records = self._take_queued_records()
        self._last_batch_time, self._last_batch_size = time.monotonic(), len(records)
        for batch in batched(records, _MAX_BATCH_RECORDS, strict=False):
            self._batch_index += 1
            for topic, key, value, headers, on_failure in batch:
                if topic == self._receipts_topic:
                    partition = producer.select_partition(topic, key)
                else:
                    partition = self._batch_index % producer.get_partition_count(topic)
                producer.enqueue_record(topic, partition, key, value, headers, None, on_failure)
