"""In-memory stand-ins for aiokafka's clients, under a real `GroupConsumer` or `BatchProducer`."""

import asyncio
import time
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

from aiokafka import ConsumerRecord, TopicPartition, errors
from aiokafka.structs import OffsetAndMetadata

from scoregate_processor.kafka.assignment import InFlightLimits
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.group_consumer import GroupConsumer
from scoregate_processor.kafka.producer import BatchProducer

GROUP_ID = "in-memory"


async def wait_until(predicate, timeout_seconds=20):
    async with asyncio.timeout(timeout_seconds):
        while not predicate():
            await asyncio.sleep(0.001)


class InMemoryKafka:
    """A cluster with one consumer group, whose only member owns every partition."""

    def __init__(self, partition_count=2):
        self.cluster = Cluster(partitions=partition_count)
        self.logs = defaultdict(list)  # By `TopicPartition`; the index is the offset.
        self.start_offsets = defaultdict(int)
        self.committed = {}  # `OffsetAndMetadata` by `TopicPartition`.
        self.batch_sizes = []  # The record count of each batch that was written.
        self.max_message_bytes = 2**24
        self.produce_error = self.commit_error = self.poll_error = None
        self.append_event = asyncio.Event()
        self.member = None

    def create_producer(self, task_group, delivery_timeout_seconds=None):
        return BatchProducer(_InMemoryProducer(self), task_group, delivery_timeout_seconds)

    def create_group_consumer(self, kinds=("responses",), limits=None, commit_label=""):
        limits = limits or InFlightLimits()
        return GroupConsumer(
            self.cluster, GROUP_ID, kinds, limits, commit_label, self.open_consumer
        )

    @asynccontextmanager
    async def open_consumer(self, cluster, task_group, **settings):
        yield _InMemoryConsumer(self)

    def append_record(self, topic, partition, value, key=None, headers=()):
        log = self.logs[TopicPartition(topic, partition)]
        record = ConsumerRecord(
            topic=topic,
            partition=partition,
            offset=len(log),
            timestamp=int(time.time() * 1000),
            timestamp_type=0,
            key=key,
            value=value,
            checksum=None,
            serialized_key_size=len(key or b""),
            serialized_value_size=len(value or b""),
            headers=tuple(headers),
        )
        log.append(record)
        self.append_event.set()
        return record

    def get_records(self, topic):
        return [
            record for key in sorted(self.logs) if key.topic == topic for record in self.logs[key]
        ]

    def get_partitions(self, topic):
        return set(range(self.cluster.partitions))

    async def rebalance(self):
        """Revoke the member's partitions, and assign them to it again."""
        await self.member.rebalance()


class _InMemoryConsumer:
    is_coordinator_running = True

    def __init__(self, kafka):
        self.last_fetch_time = float("-inf")
        self._kafka = kafka
        self._positions = {}  # None where the group has no offset.
        self._listener = None
        self._has_joined = False

    def subscribe(self, topics, listener):
        self._topics, self._listener, self._kafka.member = topics, listener, self

    def assign(self, partitions):
        self._positions = dict.fromkeys(partitions)

    def assignment(self):
        return set(self._positions)

    def partitions_for_topic(self, topic):
        return self._kafka.get_partitions(topic)

    def seek(self, partition, offset):
        self._positions[partition] = offset

    def highwater(self, partition):
        return None if self._positions[partition] is None else len(self._kafka.logs[partition])

    async def position(self, partition):
        return self._positions[partition]

    async def rebalance(self):
        partitions, self._positions = self.assignment(), {}
        await self._listener.on_partitions_revoked(partitions)
        self.assign(
            TopicPartition(topic, partition)
            for topic in self._topics
            for partition in self.partitions_for_topic(topic)
        )
        for partition, commit in (await self.fetch_commits(self._positions)).items():
            self.seek(partition, commit.offset)
        await self._listener.on_partitions_assigned(self.assignment())
        self._kafka.append_event.set()

    async def getmany(self, timeout_ms, max_records):
        if self._listener and not self._has_joined:
            self._has_joined = True
            await self.rebalance()
        if error := self._kafka.poll_error:
            raise error
        self.last_fetch_time = time.monotonic()
        for partition, position in self._positions.items():
            log = self._kafka.logs[partition]
            if position is None:
                raise errors.NoOffsetForPartitionError(partition)
            if not self._kafka.start_offsets[partition] <= position <= len(log):
                raise errors.OffsetOutOfRangeError({partition: position})
            if records := log[position : position + max_records]:
                self._positions[partition] += len(records)
                return {partition: records}
        self._kafka.append_event.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._kafka.append_event.wait(), min(0.05, timeout_ms / 1000))
        return {}

    async def commit(self, offsets):
        await asyncio.sleep(0)
        if error := self._kafka.commit_error:
            raise error
        self._kafka.committed |= {key: OffsetAndMetadata(*value) for key, value in offsets.items()}

    async def fetch_commits(self, partitions):
        return {key: commit for key, commit in self._kafka.committed.items() if key in partitions}

    async def beginning_offsets(self, partitions):
        return {partition: self._kafka.start_offsets[partition] for partition in partitions}

    async def fetch_high_watermarks(self, partitions):
        return {partition: len(self._kafka.logs[partition]) for partition in partitions}


class _InMemoryBatch:
    def __init__(self):
        self.records = []

    def append(self, timestamp, **fields):
        self.records.append(fields)
        return fields

    def record_count(self):
        return len(self.records)

    def close(self):
        self.records = tuple(self.records)


class _InMemoryProducer:
    create_batch = _InMemoryBatch

    def __init__(self, kafka):
        self._kafka = kafka
        self.client = SimpleNamespace(
            cluster=SimpleNamespace(
                add_listener=lambda listener: None, partitions_for_topic=kafka.get_partitions
            ),
            force_metadata_update=lambda: asyncio.sleep(0),
        )

    async def partitions_for(self, topic):
        return self._kafka.get_partitions(topic)

    async def try_send_batch(self, batch, topic, partition):
        with suppress(errors.KafkaError):
            await self._write_batch(batch, topic, partition)
            return True
        return False

    async def send_batch(self, batch, topic, partition):
        return self._write_batch(batch, topic, partition)

    async def _write_batch(self, batch, topic, partition):
        await asyncio.sleep(0)
        kafka = self._kafka
        if kafka.produce_error:
            raise kafka.produce_error
        if sum(len(fields["value"] or b"") for fields in batch.records) > kafka.max_message_bytes:
            raise errors.MessageSizeTooLargeError
        kafka.batch_sizes.append(batch.record_count())
        for fields in batch.records:
            kafka.append_record(topic, partition, **fields)
