"""A client's connection to Kafka: request and reply over a pair of topics."""

import asyncio
import logging
import random
import re
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial

from scoregate_processor.client.event_publisher import EventPublisher
from scoregate_processor.client.pending_decisions import PendingDecisions
from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.config import Cluster, TopicKind
from scoregate_processor.kafka.producer import open_producer
from scoregate_processor.kafka.record import REPLY_PARTITION_HEADER, TRACEPARENT_HEADER
from scoregate_processor.kafka.topic_reader import TopicReader, open_topic_reader
from scoregate_processor.runtime.task_group import ServiceTaskGroup
from scoregate_schemas import Decision
from scoregate_schemas.decision import compute_decision_id
from scoregate_schemas.errors import InputError, ScoregateError
from scoregate_schemas.event import MAX_EVENT_BYTES

_MAX_SILENCE_SECONDS = 10
_RECONNECT_SECONDS = 1
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
log = logging.getLogger(__name__)


class DecisionChannel:
    """Its tasks are in a group of its own, so a failure never cancels a task of the host."""

    def __init__(
        self,
        cluster: Cluster,
        publisher: EventPublisher,
        *,
        written_kinds: Sequence[TopicKind],
        reply_kind: TopicKind,
        timeout_seconds: float,
        reply_partition: int | None = None,
        on_decisions: Callable[[], None] = lambda: None,
    ) -> None:
        self.max_event_bytes = MAX_EVENT_BYTES
        self.pending_decisions = PendingDecisions(reply_partition or 0)
        self.task_group = ServiceTaskGroup()
        self._cluster = cluster
        self._publisher = publisher
        self._written_kinds, self._reply_kind = written_kinds, reply_kind
        self._timeout_seconds = timeout_seconds
        self._reply_partition = reply_partition
        self._on_decisions = on_decisions
        self._reader: TopicReader | None = None
        self._exit_stack = AsyncExitStack()

    async def connect(self) -> None:
        """Raises `ScoregateError`, and then leaves nothing open."""
        cluster, task_group = self._cluster, self.task_group
        limits = await ensure_topics(cluster, *self._written_kinds, self._reply_kind)
        async with AsyncExitStack() as stack:
            producer = await stack.enter_async_context(
                open_producer(
                    cluster,
                    *self._written_kinds,
                    task_group=task_group,
                    delivery_timeout_seconds=self._timeout_seconds,
                )
            )
            reader = await stack.enter_async_context(
                open_topic_reader(cluster, self._reply_kind, task_group=task_group)
            )
            partition = self.pending_decisions.partition = self._select_partition(reader)
            # An explicit offset: "latest" is resolved lazily, and would miss the first replies.
            offset = (await reader.fetch_end_offsets())[partition]
            reading = self.pending_decisions.read_decisions(reader, offset, self._on_decisions)
            stack.callback(task_group.start_task(reading).cancel)
            self._exit_stack.push_async_exit(stack.pop_all())
        self._reader, self.max_event_bytes = reader, limits.max_event_bytes
        self._publisher.attach_producer(producer)

    def connect_in_background(self) -> None:
        self._exit_stack.callback(self.task_group.start_task(self._connect_with_retries()).cancel)

    async def aclose(self) -> None:
        try:
            async with self._exit_stack:
                await self._publisher.flush_records()
        finally:
            await self.task_group.aclose()

    def get_readiness_error(self) -> str | None:
        brokers = self._cluster.brokers
        if failure := self.task_group.failure:
            return f"a background task failed with {type(failure).__name__}"
        if self._reader is None:
            return f"not connected to Kafka (brokers={brokers})"
        if self._reader.seconds_since_last_fetch > _MAX_SILENCE_SECONDS:
            return (
                f"no response from Kafka for more than {_MAX_SILENCE_SECONDS} s (brokers={brokers})"
            )
        return None

    async def request_decision(
        self, event_id: str, event: bytes, traceparent: str | None, deadline: float
    ) -> Decision:
        """Publish the event and wait. Raises `ProduceError`, or `TimeoutError` at `deadline`."""
        pending_decisions = self.pending_decisions
        headers = [
            (REPLY_PARTITION_HEADER, b"%d" % pending_decisions.partition),
            *build_trace_headers(traceparent),
        ]
        future = pending_decisions.add_waiter(event_id, compute_decision_id(event), deadline)
        try:
            on_failure = partial(_fail_future, future)
            self._publisher.publish_event(
                event_id, event, headers, on_failure, len(pending_decisions)
            )
            return await future
        finally:
            pending_decisions.remove_waiter(event_id, future)

    async def _connect_with_retries(self) -> None:
        while True:
            try:
                await self.connect()
            except InputError:  # a wrong setting, which no retry corrects
                raise
            except ScoregateError as error:
                log.warning("cannot connect to Kafka; retrying", extra={"cause": str(error)})
                await asyncio.sleep(_RECONNECT_SECONDS)
            else:
                log.info("connected to Kafka", extra={"brokers": self._cluster.brokers})
                return

    def _select_partition(self, reader: TopicReader) -> int:
        """Events that were queued before the connection have already named a partition."""
        if self._reply_partition is None and not self.pending_decisions:
            return random.choice(reader.partitions)
        if (partition := self.pending_decisions.partition) not in reader.partitions:
            raise InputError(f"{reader.topic} has no partition {partition}")
        return partition


def build_trace_headers(traceparent: str | None) -> list[tuple[str, bytes]]:
    """A malformed `traceparent` is dropped, as it is caller-supplied text."""
    if traceparent and _TRACEPARENT.fullmatch(traceparent):
        return [(TRACEPARENT_HEADER, traceparent.encode())]
    return []


def _fail_future(future: asyncio.Future[Decision], error: Exception) -> None:
    if not future.done():
        future.set_exception(error)
