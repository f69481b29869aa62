"""A consumer group's member, for the worker and the sinks: at least once, bounded memory."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError

from scoregate_processor.kafka import metrics
from scoregate_processor.kafka.assignment import Assignment, InFlightLimits
from scoregate_processor.kafka.config import Cluster, TopicKind
from scoregate_processor.kafka.connection import open_consumer
from scoregate_processor.kafka.deferred_records import ConsumerFactory, DeferredRecords
from scoregate_processor.kafka.handler import Handler, PoisonHandler
from scoregate_processor.kafka.offset_committer import REQUEST_TIMEOUT_SECONDS, OffsetCommitter
from scoregate_processor.kafka.poison_detector import PoisonDetector
from scoregate_processor.kafka.record_poller import RecordPoller
from scoregate_processor.runtime.loop import cancel_startup_on_stop, wait_with_timeout
from scoregate_processor.runtime.task_group import ServiceTaskGroup

# A killed member is replaced, and a rebalance ends, well within the gateway's 20 s timeout.
_GROUP_SETTINGS = {
    "session_timeout_ms": 6_000,
    "heartbeat_interval_ms": 500,
    "rebalance_timeout_ms": 10_000,
    # The consumer applies backpressure by not polling, so disable the poll timeout.
    "max_poll_interval_ms": 2**31 - 1,
    "auto_offset_reset": "none",  # `reset_offsets` does it, and reports lost records.
}
_DRAIN_TIMEOUT_SECONDS = 7  # Longer than a remote call's default timeout.
DRAIN_AND_COMMIT_TIMEOUT_SECONDS = 9  # Shorter than the rebalance timeout.
_COMMIT_INTERVAL_SECONDS = 1
_LAG_INTERVAL_SECONDS = 1
_READINESS_TIMEOUT_SECONDS = 10
# A restart uses the bootstrap addresses again, which a running aiokafka client never does.
_LIVENESS_TIMEOUT_SECONDS = 300
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PartitionOffsets:
    committed: int  # At least the partition's start offset.
    end: int


class GroupConsumer(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        cluster: Cluster,
        group_id: str,
        kinds: Sequence[TopicKind],
        limits: InFlightLimits,
        commit_label: str = "",
        consumer_factory: ConsumerFactory = open_consumer,
    ) -> None:
        """`commit_label` holds `key=value` words to add to the metadata of every commit."""
        self._cluster = cluster
        self._group_id = group_id
        self._topics = [cluster.get_topic(kind) for kind in kinds]
        self._limits = limits
        self._commit_label = commit_label
        self._consumer_factory = consumer_factory
        self._assignment = Assignment((), limits)
        self._last_response_time = time.monotonic()
        self._has_joined = self._is_stopping = False
        self._drain_lock = asyncio.Lock()
        self._listener_errors: asyncio.Queue[Exception] = asyncio.Queue()
        for topic in self._topics:
            metrics.LOST_RECORDS.labels(group_id, topic)

    def add_topic(self, kind: TopicKind) -> None:
        """Call it before `consume_records`."""
        self._topics.append(self._cluster.get_topic(kind))

    def owns_first_partition(self, kind: TopicKind) -> bool:
        first_partition = TopicPartition(self._cluster.get_topic(kind), 0)
        return self._assignment.is_active and first_partition in self._assignment.ledgers

    def get_readiness_error(self) -> str | None:
        if self._is_stopping:
            return "stopping"
        if not self._has_joined:
            return "not in the consumer group"
        return self._get_timeout_error(_READINESS_TIMEOUT_SECONDS)

    def get_liveness_error(self) -> str | None:
        return self._get_timeout_error(_LIVENESS_TIMEOUT_SECONDS)

    async def consume_records(
        self,
        handler: Handler,
        stop_event: asyncio.Event,
        task_group: ServiceTaskGroup,
        poison_handler: PoisonHandler | None = None,
        on_drain: Callable[[], None] = lambda: None,
    ) -> None:
        """Consume until `stop_event` is set; then drain, commit and leave the group.

        If the call is cancelled, as it is when a task of `task_group` fails, it does not commit.
        `on_drain` is called before each wait for the records in flight.
        """
        self._handler, self._on_drain = handler, on_drain
        open_consumer = partial(self._consumer_factory, self._cluster, task_group)
        async with (
            cancel_startup_on_stop(stop_event) as finish_startup,
            open_consumer(group_id=self._group_id, **_GROUP_SETTINGS) as consumer,
        ):
            finish_startup()
            self._consumer = consumer
            self._committer = OffsetCommitter(consumer, self._commit_label)
            deferred_records = DeferredRecords(open_consumer, self._group_id, handler)
            detector = None
            if poison_handler:
                detector = PoisonDetector(consumer, self._committer, handler, poison_handler)
            poller = RecordPoller(
                consumer,
                self._group_id,
                lambda: self._assignment,
                handler,
                deferred_records,
                detector,
            )
            consumer.subscribe(self._topics, listener=self)
            async with task_group.run_tasks(
                deferred_records.dispatch_records(),
                self._commit_periodically(),
                self._update_metrics_periodically(),
                self._raise_listener_error(),
            ):
                async with task_group.run_tasks(poller.consume_records()):
                    await stop_event.wait()
                self._is_stopping = True
                await self._drain_and_commit()

    async def fetch_group_offsets(self) -> dict[tuple[str, int], PartitionOffsets]:
        """Return the group's progress by topic and partition, including other members' partitions.

        Returns an empty dict before joining the group, and if a request fails.
        """
        if not self._has_joined or self._is_stopping:
            return {}
        partitions = [
            TopicPartition(topic, partition)
            for topic in self._topics
            for partition in self._consumer.partitions_for_topic(topic) or ()
        ]
        with suppress(TimeoutError, KafkaError):
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                end_offsets = await self._consumer.fetch_high_watermarks(partitions)
                offsets = await self._fetch_resume_offsets(partitions)
                return {key: PartitionOffsets(offsets[key], end_offsets[key]) for key in partitions}
        return {}

    async def on_partitions_revoked(self, revoked: Any) -> None:
        try:
            await self._drain_and_commit()
        except Exception as error:  # aiokafka would only log it.
            self._listener_errors.put_nowait(error)

    async def on_partitions_assigned(self, assigned: Any) -> None:
        self._assignment = Assignment(assigned, self._limits)
        self._has_joined, self._last_response_time = True, time.monotonic()
        metrics.REBALANCES.labels(self._group_id).inc()
        log.info("joined the group", extra={"group": self._group_id, "partitions": len(assigned)})

    async def _raise_listener_error(self) -> None:
        raise await self._listener_errors.get()

    async def _drain_and_commit(self) -> None:
        """Finish the records in flight before committing, so that the next owner repeats none."""
        async with self._drain_lock:  # A rebalance and a shutdown can overlap.
            if not (assignment := self._assignment).is_active:
                return
            assignment.stop_opening_records()
            self._on_drain()
            deadline = time.monotonic() + DRAIN_AND_COMMIT_TIMEOUT_SECONDS
            await wait_with_timeout(_DRAIN_TIMEOUT_SECONDS, assignment.wait_until_drained())
            assignment.release_partitions()
            if record_count := assignment.record_count:
                log.warning("left records for the next owner", extra={"records": record_count})
                self._handler.abandon_records()
            await self._committer.commit_offsets(assignment, deadline - time.monotonic())
            for topic, partition in assignment.ledgers:
                metrics.LAG.remove(self._group_id, topic, str(partition))

    async def _commit_periodically(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_INTERVAL_SECONDS)
            if self._assignment.is_active:
                await self._committer.commit_offsets(self._assignment)

    async def _update_metrics_periodically(self) -> None:
        while True:
            await asyncio.sleep(_LAG_INTERVAL_SECONDS)
            assignment = self._assignment
            metrics.IN_FLIGHT.labels(self._group_id).set(assignment.record_count)
            self._last_response_time = max(
                self._last_response_time,
                self._consumer.last_fetch_time,
                self._committer.last_success_time,
            )
            if assignment.is_active:
                with suppress(KafkaError):
                    await wait_with_timeout(REQUEST_TIMEOUT_SECONDS, self._update_lag(assignment))

    async def _update_lag(self, assignment: Assignment) -> None:
        """Request the high watermarks, since a consumer at its in-flight limit does not fetch."""
        high_watermarks = await self._consumer.fetch_high_watermarks(list(assignment.ledgers))
        if assignment.is_full or not assignment.ledgers:  # No fetch is expected.
            self._last_response_time = time.monotonic()
        for topic_partition, high_watermark in high_watermarks.items():
            if (offset := assignment.ledgers[topic_partition].committable_offset) is None:
                offset = (await self._fetch_resume_offsets([topic_partition]))[topic_partition]
            if assignment.is_active:
                topic, partition = topic_partition
                lag = max(0, high_watermark - offset)
                metrics.LAG.labels(self._group_id, topic, str(partition)).set(lag)

    async def _fetch_resume_offsets(self, partitions: list[Any]) -> dict[Any, int]:
        """Return the offsets from which a new owner of `partitions` would read."""
        offsets: dict[Any, int] = await self._consumer.beginning_offsets(partitions)
        for key, commit in (await self._consumer.fetch_commits(partitions)).items():
            offsets[key] = max(offsets[key], commit.offset)
        return offsets

    def _get_timeout_error(self, timeout_seconds: float) -> str | None:
        if time.monotonic() - self._last_response_time <= timeout_seconds:
            return None
        brokers = self._cluster.brokers
        return f"no response from Kafka for more than {timeout_seconds} s (brokers={brokers})"
