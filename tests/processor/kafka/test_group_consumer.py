import asyncio
import time

import pytest
from aiokafka import TopicPartition, errors
from aiokafka.structs import OffsetAndMetadata
from prometheus_client import REGISTRY

from scoregate_processor.kafka import group_consumer, record_poller
from scoregate_processor.kafka.assignment import InFlightLimits
from scoregate_processor.kafka.group_consumer import PartitionOffsets
from scoregate_schemas.errors import ScoregateError
from tests.support.consumers import RecordingHandler, run_consumer
from tests.support.in_memory_kafka import GROUP_ID, wait_until

TOPIC = "scoregate.responses"
PARTITION = TopicPartition(TOPIC, 0)
LARGE_VALUE = b"x" * 7 * 2**20


def append_values(kafka, values):
    for value in values:
        kafka.append_record(TOPIC, 0, value)


def get_committed_offset(kafka):
    return kafka.committed[PARTITION].offset if PARTITION in kafka.committed else None


def get_metric(name, **labels):
    return REGISTRY.get_sample_value(name, {"group": GROUP_ID, "topic": TOPIC, **labels})


@pytest.fixture
def handler():
    return RecordingHandler()


async def test_slow_handler_gets_smaller_batches(kafka, handler):
    batch_sizes = []
    handler.handle_records = lambda batch: (batch_sizes.append(len(batch)), time.sleep(0.011))
    append_values(kafka, [b"value"] * 64)
    async with run_consumer(kafka.create_group_consumer(), handler):
        await wait_until(lambda: sum(batch_sizes) == 64)
    assert batch_sizes == [32, 16, 8, 4, 2, 1, 1]


async def test_records_of_one_fetch_are_handled_in_one_loop_iteration(kafka, handler, monkeypatch):
    """Otherwise their results would be written in several batches."""
    monkeypatch.setattr(record_poller, "_YIELD_INTERVAL_SECONDS", 1000)
    handle_record, counts_at_next_iteration = handler.handle_record, set()

    def handle_and_count(record, on_done):
        handle_record(record, on_done)
        loop.call_soon(lambda: counts_at_next_iteration.add(len(handler.records)))

    handler.handle_record, handler.auto_finish = handle_and_count, True
    loop = asyncio.get_running_loop()
    append_values(kafka, [b"value"] * 50)
    async with run_consumer(kafka.create_group_consumer(), handler):
        await wait_until(lambda: 50 in counts_at_next_iteration)
    assert counts_at_next_iteration == {50}


# Commits


async def test_commit_stops_at_oldest_unfinished_record(kafka, handler):
    append_values(kafka, [b"value"] * 4)
    async with run_consumer(kafka.create_group_consumer(commit_label="key=value"), handler):
        await wait_until(lambda: len(handler.records) == 4)
        for offset in (0, 2, 3):
            handler.finish_record(offset)
        await wait_until(lambda: get_committed_offset(kafka) == 1)
        await wait_until(lambda: get_metric("scoregate_lag_records", partition="0") == 3)
        handler.finish_record(1)
        await wait_until(lambda: kafka.committed[PARTITION] == (4, "key=value"))


async def test_failed_commit_is_retried(kafka, handler, caplog):
    append_values(kafka, [b"value"])
    handler.auto_finish, kafka.commit_error = True, errors.CommitFailedError("rebalancing")
    async with run_consumer(kafka.create_group_consumer(), handler):
        await wait_until(lambda: "a commit failed" in caplog.text)
        kafka.commit_error = None
        await wait_until(lambda: get_committed_offset(kafka) == 1)


async def test_handler_exception_stops_consumer_without_committing(kafka, handler):
    append_values(kafka, [b"value"])
    handler.handle_record = lambda record, on_done: 1 / 0
    async with run_consumer(kafka.create_group_consumer(), handler) as running:
        with pytest.raises(ZeroDivisionError):
            await running.task
    assert not get_committed_offset(kafka)


async def test_poll_is_retried_only_after_retriable_error(kafka, handler, caplog):
    kafka.poll_error = errors.NodeNotReadyError()
    async with run_consumer(kafka.create_group_consumer(), handler) as running:
        await wait_until(lambda: caplog.text.count("a poll failed") > 1)
        kafka.poll_error = errors.TopicAuthorizationFailedError(TOPIC)
        with pytest.raises(ScoregateError, match=f"an ACL is missing on the topic {TOPIC}"):
            await running.task


# Backpressure


@pytest.mark.parametrize("limits", [InFlightLimits(max_records=3), InFlightLimits(max_bytes=30)])
async def test_consumer_waits_at_in_flight_limit(kafka, handler, limits):
    append_values(kafka, [b"ten bytes."] * 20)
    async with run_consumer(kafka.create_group_consumer(limits=limits), handler):
        await wait_until(lambda: get_committed_offset(kafka) == 0)
        await wait_until(lambda: get_metric("scoregate_lag_records", partition="0") == 20)
        assert handler.offsets == [0, 1, 2]
        handler.finish_record(0)
        await wait_until(lambda: get_committed_offset(kafka) == 1)
        assert handler.offsets == [0, 1, 2, 3]


@pytest.mark.parametrize(("max_mib", "large_count"), [(32, 2), (1, 1)])
async def test_small_records_pass_large_ones(kafka, handler, max_mib, large_count):
    append_values(kafka, [LARGE_VALUE] * 12 + [b"small"])
    consumer = kafka.create_group_consumer(limits=InFlightLimits(max_bytes=max_mib * 2**20))
    async with run_consumer(consumer, handler):
        await wait_until(lambda: 12 in handler.offsets)
        assert handler.offsets == [*range(large_count), 12]
        for offset in [12, *range(large_count)]:
            handler.finish_record(offset)
        await wait_until(lambda: get_committed_offset(kafka) == large_count)
        assert len(handler.callbacks) <= large_count
        handler.finish_all_records()
        await wait_until(lambda: get_committed_offset(kafka) == 13)
    assert sorted(handler.records, key=lambda record: record.offset) == kafka.get_records(TOPIC)


async def test_deferred_record_removed_by_retention_is_counted(kafka, handler):
    append_values(kafka, [LARGE_VALUE] * 4 + [b"small"])
    consumer = kafka.create_group_consumer()
    lost_count = get_metric("scoregate_retention_lost_records_total")
    async with run_consumer(consumer, handler):
        await wait_until(lambda: 4 in handler.offsets)
        kafka.start_offsets[PARTITION] = 3
        handler.finish_all_records()
        await wait_until(lambda: get_committed_offset(kafka) == 5)
    assert handler.offsets == [0, 1, 4, 3]
    assert get_metric("scoregate_retention_lost_records_total") == lost_count + 1


# Rebalances and shutdown


async def test_rebalance_drains_and_commits_so_no_record_repeats(kafka, handler):
    append_values(kafka, [LARGE_VALUE] * 4 + [b"small"] * 4)
    consumer = kafka.create_group_consumer(limits=InFlightLimits(max_records=5))
    async with run_consumer(consumer, handler):
        await wait_until(lambda: 4 in handler.offsets)
        rebalance = asyncio.create_task(kafka.rebalance())
        await asyncio.sleep(0.01)
        assert not rebalance.done()
        handler.finish_all_records()
        await rebalance
        await wait_until(lambda: get_committed_offset(kafka) == 8)
    assert (sorted(handler.offsets), handler.abandon_count) == ([*range(8)], 0)


async def test_record_that_finishes_after_rebalance_commits_nothing(kafka, handler, monkeypatch):
    monkeypatch.setattr(group_consumer, "_DRAIN_TIMEOUT_SECONDS", 0.01)
    append_values(kafka, [b"value"])
    async with run_consumer(kafka.create_group_consumer(), handler) as running:
        await wait_until(lambda: handler.records)
        stale_callback = handler.callbacks[0, 0]
        await kafka.rebalance()
        await wait_until(lambda: handler.offsets == [0, 0])
        stale_callback()
        await running.request_stop()
    assert (get_committed_offset(kafka), handler.abandon_count) == (0, 2)


async def test_error_during_rebalance_stops_consumer(kafka, handler, monkeypatch):
    monkeypatch.setattr(group_consumer, "_DRAIN_TIMEOUT_SECONDS", 0)
    append_values(kafka, [b"value"])
    handler.abandon_records = lambda: 1 / 0
    async with run_consumer(kafka.create_group_consumer(), handler) as running:
        await wait_until(lambda: handler.records)
        await kafka.rebalance()
        with pytest.raises(ZeroDivisionError):
            await running.task


async def test_shutdown_finishes_records_in_flight_and_takes_no_more(kafka, handler):
    append_values(kafka, [b"value"] * 5)
    consumer = kafka.create_group_consumer(limits=InFlightLimits(max_records=2))
    assert consumer.get_readiness_error() == "not in the consumer group"
    async with run_consumer(consumer, handler) as running:
        await wait_until(lambda: len(handler.records) == 2)
        assert consumer.get_readiness_error() is None
        task = running.request_stop()
        await wait_until(lambda: consumer.get_readiness_error() == "stopping")
        handler.finish_all_records()
        await task
    assert (handler.offsets, get_committed_offset(kafka)) == ([0, 1], 2)


# Offsets and health


@pytest.mark.parametrize(
    ("committed_offset", "start_offset", "expected_messages"),
    [
        (None, 0, []),
        (None, 3, ["the group has no committed offset and retention has removed records"]),
        (1, 3, ["retention removed unread records"]),
        (9, 0, ["the log ends before the group's offset"]),
    ],
)
async def test_offset_reset_is_reported(
    kafka, handler, caplog, committed_offset, start_offset, expected_messages
):
    append_values(kafka, [b"value"] * 5)
    kafka.start_offsets[PARTITION], handler.auto_finish = start_offset, True
    if committed_offset:
        kafka.committed[PARTITION] = OffsetAndMetadata(committed_offset, "")
    async with run_consumer(kafka.create_group_consumer(), handler):
        await wait_until(lambda: get_committed_offset(kafka) == 5)
    assert handler.offsets == [*range(start_offset, 5)]
    warnings = [record.getMessage() for record in caplog.records if record.levelname != "INFO"]
    assert [message.partition(";")[0] for message in warnings] == expected_messages


async def test_group_offsets_cover_every_partition(kafka, handler):
    append_values(kafka, [b"value"] * 5)
    kafka.start_offsets[PARTITION] = 2
    consumer = kafka.create_group_consumer()
    assert await consumer.fetch_group_offsets() == {}
    async with run_consumer(consumer, handler):
        await wait_until(lambda: handler.records)
        assert await consumer.fetch_group_offsets() == {
            (TOPIC, 0): PartitionOffsets(committed=2, end=5),
            (TOPIC, 1): PartitionOffsets(committed=0, end=0),
        }


async def test_health_follows_monotonic_clock_only(kafka, monkeypatch):
    consumer = kafka.create_group_consumer()
    monkeypatch.setattr(time, "time", lambda: 1e12)
    assert consumer.get_liveness_error() is None
    later = time.monotonic() + 301
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: later)
        assert "no response from Kafka for more than 300 s" in consumer.get_liveness_error()
