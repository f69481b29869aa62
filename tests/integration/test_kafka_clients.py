"""The consumer, producer and reader, and the `publish` and `tail` commands, on a real broker."""

import asyncio
import json
from dataclasses import replace

import aiokafka
import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client import REGISTRY

from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.assignment import InFlightLimits
from scoregate_processor.kafka.config import COMPRESSION_TYPES
from scoregate_processor.kafka.connection import open_consumer
from scoregate_processor.kafka.group_consumer import GroupConsumer
from scoregate_processor.kafka.producer import open_producer
from scoregate_processor.kafka.topic_reader import PartitionNotFoundError, open_topic_reader
from scoregate_processor.runtime.task_group import open_task_group
from tests.support.consumers import RecordingHandler, run_consumer
from tests.support.events import build_event, write_policy
from tests.support.in_memory_kafka import wait_until


@pytest.fixture
async def cluster(stack):
    await ensure_topics(stack.cluster, "responses", "decisions")
    return stack.cluster


@pytest.fixture
def admin(brokers):
    return AdminClient({"bootstrap.servers": brokers, "log_level": 0})


def create_consumer(cluster):
    return GroupConsumer(
        cluster, f"{cluster.topic_prefix}.workers", ["responses"], InFlightLimits()
    )


def produce_one_batch(stack, values, codec):
    settings = {"message.max.bytes": 10**9, "batch.size": 10**9, "linger.ms": 60_000}
    producer, errors = stack.create_producer(**settings, **{"compression.type": codec}), []
    topic = stack.cluster.get_topic("responses")
    producer.list_topics(topic, 30)
    for value in values:
        producer.produce(topic, value, partition=0, on_delivery=lambda e, _: errors.append(e))
    assert producer.flush(120) == 0
    assert not any(errors), errors


async def read_values(cluster, start_offset=0):
    async with open_topic_reader(cluster, "responses") as reader:
        batches = reader.read_records({0: start_offset}, await reader.fetch_end_offsets())
        return [record.value async for records in batches for record in records]


@pytest.mark.parametrize("compression", COMPRESSION_TYPES)
async def test_records_round_trip_under_each_compression(cluster, compression):
    values = [b"%d" % index * 5000 for index in range(3)]
    async with open_producer(replace(cluster, compression=compression), "responses") as producer:
        for value in values:
            producer.enqueue_record(cluster.get_topic("responses"), 0, None, value)
        await producer.flush_records()
    assert await read_values(cluster) == values


@pytest.mark.parametrize("codec", ["zstd", "lz4", "gzip", "snappy"])
async def test_large_batch_of_another_client_is_read_from_any_offset(stack, cluster, codec):
    values = [b"%d" % index * 3 * 2**20 for index in range(6)]
    produce_one_batch(stack, values, codec)
    assert await read_values(cluster) == values
    assert await read_values(cluster, start_offset=5) == values[5:]


@pytest.mark.parametrize(("size_bytes", "expected_counts"), [(100, [32, 8]), (10**5, [8] * 5)])
async def test_poll_returns_fewer_records_if_they_are_large(
    stack, cluster, size_bytes, expected_counts
):
    produce_one_batch(stack, [b"x" * size_bytes] * 40, "zstd")
    partition, batches = aiokafka.TopicPartition(cluster.get_topic("responses"), 0), []
    async with open_task_group() as task_group, open_consumer(cluster, task_group) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, 0)
        for _ in expected_counts:
            batches.append((await consumer.getmany(timeout_ms=30_000, max_records=32))[partition])
    assert [record.offset for batch in batches for record in batch] == list(range(40))
    assert list(map(len, batches)) == expected_counts


async def test_small_record_passes_large_records_which_are_fetched_again(stack, cluster):
    values = [bytes([index]) * 7_000_000 for index in range(12)] + [b"small"]
    produce_one_batch(stack, values, "zstd")
    handler = RecordingHandler()
    async with run_consumer(create_consumer(cluster), handler) as running:
        await wait_until(lambda: 12 in handler.offsets)
        assert handler.offsets == [0, 1, 12]
        handler.finish_all_records()
        await running.request_stop()
    assert {record.offset: record.value for record in handler.records} == dict(enumerate(values))
    assert stack.fetch_lag() == 0


async def test_cancellation_while_a_client_stops_is_not_lost(cluster):
    async def cancel_while_stopping(iteration_count):
        async def cancel_later(task):
            for _ in range(iteration_count):
                await asyncio.sleep(0)
            task.cancel()

        async with open_consumer(cluster, None):
            canceller = asyncio.create_task(cancel_later(asyncio.current_task()))
        await canceller

    for iteration_count in range(20):
        with pytest.raises(asyncio.CancelledError):
            await asyncio.create_task(cancel_while_stopping(iteration_count))


@pytest.mark.long
def test_worker_memory_is_bounded_for_highly_compressed_batch(stack, tmp_path):
    policy_path = write_policy(tmp_path / "policy.yaml", min_output_chars=20)
    context = ["The parcel is at the depot. " * 250_000]
    events = (build_event(f"e{index}", context=context) for index in range(60))
    produce_one_batch(stack.create_topics(), events, "zstd")
    worker = stack.start_worker(policy_path)
    assert len(stack.read_values("decisions", 60)) == 60
    with open(f"/proc/{worker.pid}/status") as status:
        [peak_kib] = [int(line.split()[1]) for line in status if line.startswith("VmHWM")]
    assert peak_kib * 1024 < 400e6


async def test_lag_includes_records_behind_open_transaction(stack, cluster):
    topic, group_id = cluster.get_topic("responses"), f"{cluster.topic_prefix}.workers"
    producer = stack.create_producer(**{"transactional.id": cluster.topic_prefix})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, b"uncommitted", partition=0)
    producer.flush()
    stack.produce_records("responses", [b"blocked"] * 5, partition=0)
    labels = {"group": group_id, "topic": topic, "partition": "0"}
    handler = RecordingHandler(auto_finish=True)
    async with run_consumer(create_consumer(cluster), handler):
        await wait_until(lambda: REGISTRY.get_sample_value("scoregate_lag_records", labels) == 6)
        assert not handler.records
        producer.abort_transaction()
        await wait_until(lambda: REGISTRY.get_sample_value("scoregate_lag_records", labels) == 0)
    assert handler.offsets == [1, 2, 3, 4, 5]


async def test_group_without_offsets_warns_if_retention_removed_records(
    stack, cluster, admin, caplog
):
    stack.produce_records("responses", [b"removed"] * 4, partition=1)
    partition = TopicPartition(cluster.get_topic("responses"), 1, OFFSET_END)
    for future in admin.delete_records([partition]).values():
        future.result()
    stack.produce_records("responses", [b"retained"], partition=1)
    handler = RecordingHandler(auto_finish=True)
    async with run_consumer(create_consumer(cluster), handler):
        await wait_until(lambda: handler.records)
    [warning] = [record for record in caplog.records if "no committed offset" in record.message]
    assert (warning.partition, warning.start_offset) == (1, 4)


async def test_reader_reports_partition_removed_by_topic_recreation(cluster, admin):
    topic = cluster.get_topic("decisions")
    async with open_topic_reader(cluster, "decisions") as reader:
        next_batch = asyncio.ensure_future(anext(reader.follow_records({2: 0})))
        await asyncio.sleep(0.1)
        admin.delete_topics([topic])[topic].result()
        admin.create_topics([NewTopic(topic, 1)])[topic].result()
        with pytest.raises(PartitionNotFoundError):
            await asyncio.wait_for(next_batch, 30)
        assert reader.partitions == [0]


def test_publish_removes_credentials_and_keeps_other_events_byte_for_byte(stack):
    clean_event = build_event("clean").replace(b", ", b",   ")
    secret_event = json.loads(build_event("secret"))
    secret_event["request"] |= {"api_key": "canary", "extra_headers": {"Authorization": "canary"}}
    lines = b"\n".join([clean_event, json.dumps(secret_event).encode()])
    assert stack.run_command("publish", stdin=lines).returncode == 0
    values = {record.key(): record.value() for record in stack.read_records("responses")}
    assert values[b"clean"] == clean_event
    assert b"canary" not in values[b"secret"]
    assert json.loads(values[b"secret"])["response"] == secret_event["response"]


def test_tail_removes_the_schema_registry_header(stack):
    event = build_event("framed")
    framed_events = [b"\0" + schema_id.to_bytes(4) + event for schema_id in (1, 10, 123)]
    stack.create_topics().produce_records("responses", framed_events)
    output = stack.run_command("tail", "--topic", "responses", "--from-start", "--to-end").stdout
    assert output.splitlines() == [event] * 3


def test_tail_prints_one_equivalent_line_for_each_event(stack):
    compact_event = build_event("compact")
    indented_event = json.dumps(
        json.loads(build_event("indented", "One.\nTwo.")), indent=2
    ).encode()
    values = [compact_event, indented_event, indented_event.replace(b"\n", b"\r\n")]
    stack.create_topics().produce_records("responses", values, partition=0)
    output = stack.run_command("tail", "--topic", "responses", "--from-start", "--to-end").stdout
    assert output.splitlines()[0] == compact_event
    assert list(map(json.loads, output.splitlines())) == list(map(json.loads, values))
    assert b"Published 3 " in stack.run_command("publish", stdin=output).stderr
