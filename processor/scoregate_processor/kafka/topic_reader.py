"""Reads a topic outside any consumer group, so that no group's offsets move."""

import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from scoregate_processor.kafka.admin import fetch_cluster_state
from scoregate_processor.kafka.config import Cluster, TopicKind
from scoregate_processor.kafka.connection import describe_error, open_consumer
from scoregate_processor.kafka.record import MAX_POLL_RECORDS, KafkaRecord
from scoregate_processor.runtime.task_group import ServiceTaskGroup
from scoregate_schemas.errors import ScoregateError

type Offsets = dict[int, int]  # By partition.

_MAX_BATCH_BYTES = 2**20
_RECORD_OVERHEAD_BYTES = 200
_FOLLOW_POLL_SECONDS = 1
_READ_POLL_SECONDS = 0.2
_READ_TIMEOUT_SECONDS = 60
_MAX_SKIPPED_RECORDS = 32  # reading past so few is faster than a seek

# For `read_offsets`: a fetch returns little more than one batch, and none waits for new records.
RANDOM_ACCESS_SETTINGS: dict[str, Any] = {
    "max_partition_fetch_bytes": 2**15,
    "fetch_max_wait_ms": 0,
}


class OldestRecord(NamedTuple):
    offset: int
    timestamp_ms: int


class TopicNotFoundError(ScoregateError):
    """The topic does not exist."""


class PartitionNotFoundError(ScoregateError):
    """The topic was recreated with fewer partitions while a reader was following it."""


@asynccontextmanager
async def open_topic_reader(
    cluster: Cluster, kind: TopicKind, task_group: ServiceTaskGroup | None = None, **settings: Any
) -> AsyncIterator[TopicReader]:
    topic = cluster.get_topic(kind)
    async with open_consumer(
        cluster, task_group, auto_offset_reset="earliest", **settings
    ) as consumer:
        with _translate_errors(topic):
            # Request all topics, because requesting one by name can create it.
            metadata = await consumer.client.fetch_all_metadata()
            if not (partitions := metadata.partitions_for_topic(topic)):
                state = await fetch_cluster_state(consumer.client, cluster)
                if state.topics[kind].error_class is TopicAuthorizationFailedError:
                    raise TopicAuthorizationFailedError(topic)
                raise TopicNotFoundError(f"there is no topic {topic} at {cluster.brokers}")
            await consumer.client.add_topic(topic)  # or the first request is retried after 100 ms
        yield TopicReader(consumer, topic, sorted(partitions))


class TopicReader:
    """Every method raises `ScoregateError` if a request to Kafka fails."""

    def __init__(self, consumer: Any, topic: str, partitions: list[int]) -> None:
        self.topic = topic
        self.partitions = partitions  # `refresh_partitions` updates it from cached metadata.
        self._consumer = consumer
        self._assign_time = time.monotonic()

    @property
    def seconds_since_last_fetch(self) -> float:
        """The time since a broker responded to a fetch. An empty poll does not show that."""
        return time.monotonic() - max(self._assign_time, float(self._consumer.last_fetch_time))

    def refresh_partitions(self) -> None:
        if partitions := self._consumer.partitions_for_topic(self.topic):
            self.partitions = sorted(partitions)

    async def fetch_start_offsets(self) -> Offsets:
        """Return each partition's first offset, which is above 0 once retention removes records."""
        with _translate_errors(self.topic):
            offsets = await self._consumer.beginning_offsets(self._list_topic_partitions())
        return _key_by_partition(offsets)

    async def fetch_end_offsets(self) -> Offsets:
        with _translate_errors(self.topic):
            offsets = await self._consumer.end_offsets(self._list_topic_partitions())
        return _key_by_partition(offsets)

    async def fetch_offsets_at(self, start_time: datetime) -> Offsets:
        """Return the offset of the first record at or after `start_time`, or the end offset."""
        end_offsets = await self.fetch_end_offsets()
        records = await self.fetch_oldest_records(max(0, int(start_time.timestamp() * 1000)))
        return end_offsets | {partition: record.offset for partition, record in records.items()}

    async def fetch_oldest_records(self, min_timestamp_ms: int = 0) -> dict[int, OldestRecord]:
        """Locate the first record at or after `min_timestamp_ms`, in each partition with one."""
        with _translate_errors(self.topic):
            matches = await self._consumer.offsets_for_times(
                dict.fromkeys(self._list_topic_partitions(), min_timestamp_ms)
            )
        return {key.partition: OldestRecord(*match) for key, match in matches.items() if match}

    async def follow_records(self, start_offsets: Offsets) -> AsyncIterator[list[KafkaRecord]]:
        """Yield records from `start_offsets` on, indefinitely and through outages.

        Raises `PartitionNotFoundError` if one of the partitions ceases to exist.
        """
        self._assign_partitions(start_offsets)
        while True:
            if records := await self._poll_records(_FOLLOW_POLL_SECONDS):
                yield records
            self.refresh_partitions()
            if removed := start_offsets.keys() - self.partitions:
                raise PartitionNotFoundError(f"{self.topic} has no partition {min(removed)}")

    async def read_records(
        self, start_offsets: Offsets, end_offsets: Offsets
    ) -> AsyncIterator[list[KafkaRecord]]:
        """Yield records from `start_offsets` up to, but excluding, `end_offsets`."""
        unfinished = {
            partition: offset
            for partition, offset in start_offsets.items()
            if offset < end_offsets[partition]
        }
        if unfinished:
            self._assign_partitions(unfinished)
        empty_poll_count = 0
        while unfinished:
            polled = await self._poll_records(_READ_POLL_SECONDS)
            empty_poll_count = 0 if polled else empty_poll_count + 1
            records = [record for record in polled if record.offset < end_offsets[record.partition]]
            if records:
                yield records
            elif empty_poll_count * _READ_POLL_SECONDS > _READ_TIMEOUT_SECONDS:
                cause = f"no records from Kafka for {_READ_TIMEOUT_SECONDS} s"
                raise ScoregateError(f"cannot read {self.topic}: {cause}")
            for partition in list(unfinished):
                # Compare the position, because transaction markers and compaction leave gaps.
                topic_partition = TopicPartition(self.topic, partition)
                if await self._consumer.position(topic_partition) >= end_offsets[partition]:
                    self._consumer.pause(topic_partition)
                    del unfinished[partition]

    async def read_offsets(
        self, partition: int, offsets: Iterable[int]
    ) -> AsyncIterator[KafkaRecord]:
        """Yield the records at `offsets`, in order. Each must be below the end offset."""
        runs: list[list[int]] = []
        for offset in sorted(offsets):
            if not runs or offset - runs[-1][-1] > _MAX_SKIPPED_RECORDS:
                runs.append([])
            runs[-1].append(offset)
        for run in runs:
            selected_offsets = set(run)
            async for records in self.read_records({partition: run[0]}, {partition: run[-1] + 1}):
                for record in records:
                    if record.offset in selected_offsets:
                        yield record

    def _list_topic_partitions(self) -> list[Any]:
        return [TopicPartition(self.topic, partition) for partition in self.partitions]

    def _assign_partitions(self, offsets: Offsets) -> None:
        self._consumer.assign([TopicPartition(self.topic, partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(self.topic, partition), offset)
        self._assign_time = time.monotonic()

    async def _poll_records(self, timeout_seconds: float) -> list[KafkaRecord]:
        records: list[KafkaRecord] = []
        batch_bytes = 0
        with _translate_errors(self.topic):
            while batch_bytes < _MAX_BATCH_BYTES and (
                polled := await self._consumer.getmany(
                    timeout_ms=0 if records else timeout_seconds * 1000,
                    max_records=MAX_POLL_RECORDS,
                )
            ):
                for partition_records in polled.values():
                    records += partition_records
                    for record in partition_records:
                        batch_bytes += record.serialized_value_size + _RECORD_OVERHEAD_BYTES
        return records


def _key_by_partition(offsets: dict[Any, int]) -> Offsets:
    return {topic_partition.partition: offset for topic_partition, offset in offsets.items()}


@contextmanager
def _translate_errors(topic: str) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise ScoregateError(f"cannot read {topic}: {describe_error(error)}") from None
