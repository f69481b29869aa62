import pytest

from scoregate_processor.client import event_publisher
from scoregate_processor.client.event_publisher import EventPublisher
from scoregate_processor.runtime.task_group import open_task_group
from tests.support.in_memory_kafka import InMemoryKafka, wait_until


@pytest.fixture
def kafka():
    return InMemoryKafka(partition_count=4)


@pytest.fixture
async def publisher(kafka, monkeypatch):
    monkeypatch.setattr(event_publisher, "_MAX_LINGER_SECONDS", 1000)
    publisher = EventPublisher(
        kafka.cluster, "responses", count_failure=print, is_queue_full=lambda: False
    )
    async with open_task_group() as task_group:
        publisher.attach_producer(kafka.create_producer(task_group))
        yield publisher


@pytest.fixture
def _long_linger(monkeypatch):
    monkeypatch.setattr(event_publisher, "_LINGER_SECONDS_PER_EVENT", 1000)


@pytest.mark.usefixtures("_long_linger")
async def test_single_events_do_not_linger_and_use_every_partition(kafka, publisher):
    for index in range(4):
        publisher.publish_event(str(index), b"event", (), pending_count=1)
        await wait_until(lambda: not publisher.pending_bytes)
    assert [len(log) for log in kafka.logs.values()] == [1, 1, 1, 1]


async def test_concurrent_events_share_batches(kafka, publisher):
    for index in range(20):
        publisher.publish_event(str(index), b"event", (), pending_count=20)
    await wait_until(lambda: not publisher.pending_bytes)
    assert sum(kafka.batch_sizes) == 20
    assert max(kafka.batch_sizes) >= 10


@pytest.mark.usefixtures("_long_linger")
async def test_flush_sends_lingering_events_and_spreads_a_burst(kafka, publisher):
    for index in range(130):
        publisher.publish_event(str(index), b"event", ())
    assert publisher.pending_bytes == 130 * len(b"event")
    await publisher.flush_records()
    assert sorted(map(len, kafka.logs.values())) == [2, 64, 64]
    publisher.publish_event("late", b"event", ())
    await wait_until(lambda: sum(kafka.batch_sizes) == 131)
