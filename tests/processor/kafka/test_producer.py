import asyncio

import pytest
from aiokafka import errors

from scoregate_processor.kafka.producer import ProduceError, RecordTooLargeError
from scoregate_processor.runtime.task_group import ServiceTaskGroup, open_task_group
from tests.support.in_memory_kafka import wait_until


@pytest.fixture
async def task_group():
    task_group = ServiceTaskGroup()
    yield task_group
    await task_group.aclose()
    assert task_group.failure is None


def get_values(kafka, topic="topic"):
    return [record.value for record in kafka.get_records(topic)]


async def test_records_queued_together_share_batch_and_keep_order(kafka, task_group):
    producer, acknowledged = kafka.create_producer(task_group), []
    values = [b"a", b"bb", b"ccc"]
    for value in values:
        producer.enqueue_record(
            "topic", 0, None, value, on_success=lambda: acknowledged.append(get_values(kafka))
        )
    assert producer.pending_bytes == 6
    await producer.flush_records()
    assert (acknowledged, kafka.batch_sizes, producer.pending_bytes) == ([values] * 3, [3], 0)


async def test_partition_is_taken_modulo_partition_count(kafka, task_group):
    producer = kafka.create_producer(task_group)
    producer.enqueue_record("topic", 7, None, b"value")
    await producer.flush_records()
    assert [record.partition for record in kafka.get_records("topic")] == [1]


async def test_write_is_retried_through_outage(kafka, task_group):
    producer, kafka.produce_error = (
        kafka.create_producer(task_group),
        errors.NotEnoughReplicasError(),
    )
    send_task = asyncio.create_task(producer.send_record("topic", b"key", b"value"))
    await wait_until(lambda: producer.retry_cause)
    assert "NotEnoughReplicas" in producer.retry_cause
    kafka.produce_error = None
    await send_task
    assert (get_values(kafka), producer.retry_cause) == ([b"value"], None)


async def test_write_fails_after_delivery_timeout(kafka, task_group):
    producer = kafka.create_producer(task_group, delivery_timeout_seconds=0.01)
    kafka.produce_error = errors.NodeNotReadyError()
    with pytest.raises(ProduceError, match="cannot write to topic: NodeNotReady"):
        await producer.send_record("topic", b"key", b"value")
    assert producer.pending_bytes == 0


async def test_oversized_record_fails_alone(kafka, task_group):
    producer, failures, kafka.max_message_bytes = kafka.create_producer(task_group), [], 4
    for value in (b"a", b"too large", b"b", b"c"):
        producer.enqueue_record("topic", 0, None, value, on_failure=failures.append)
    await producer.flush_records()
    assert get_values(kafka) == [b"a", b"b", b"c"]
    assert [type(failure) for failure in failures] == [RecordTooLargeError]


async def test_oversized_record_without_failure_callback_waits_for_higher_limit(kafka, task_group):
    producer, kafka.max_message_bytes = kafka.create_producer(task_group), 4
    for value in (b"too large", b"a"):
        producer.enqueue_record("topic", 0, None, value)
    await wait_until(lambda: get_values(kafka) == [b"a"])
    kafka.max_message_bytes = 100
    await producer.flush_records()
    assert get_values(kafka) == [b"a", b"too large"]


async def test_abandon_affects_only_named_topics(kafka, task_group):
    producer, failures = kafka.create_producer(task_group), []
    for topic in ("topic", "other"):
        producer.enqueue_record(topic, 0, None, b"value", on_failure=failures.append)
    producer.abandon_records("topic")
    await producer.flush_records()
    assert (get_values(kafka), get_values(kafka, "other"), len(failures)) == ([], [b"value"], 1)


@pytest.mark.parametrize("produce_error", [None, ZeroDivisionError()], ids=["callback", "client"])
async def test_unexpected_exception_stops_service(kafka, produce_error):
    async def run_service():
        async with open_task_group() as task_group:
            producer = kafka.create_producer(task_group)
            producer.enqueue_record("topic", 0, None, b"value", on_success=lambda: 1 / 0)
            await asyncio.Event().wait()

    kafka.produce_error = produce_error
    with pytest.raises(ZeroDivisionError):
        await run_service()
