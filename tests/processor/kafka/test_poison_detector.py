import asyncio

import pytest
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from scoregate_processor.kafka import attempts, group_consumer
from scoregate_processor.kafka.attempts import AttemptCounts, AttemptTracker
from tests.support.consumers import RecordingHandler, run_consumer
from tests.support.in_memory_kafka import wait_until

TOPIC = "scoregate.responses"
PARTITION = TopicPartition(TOPIC, 0)


class CrashingHandler(RecordingHandler):
    """Raising stops the consumer without a commit, which is what a crash does."""

    def __init__(self, auto_finish=True):
        super().__init__(auto_finish)
        self.poison_records = []

    def handle_record(self, record, on_done):
        if record.value == b"poison":
            raise MemoryError
        super().handle_record(record, on_done)

    def handle_poison_record(self, record, on_done):
        self.poison_records.append(record)
        on_done()

    async def wait_until_processed(self):
        """`handle_record` does its work before it returns."""


def is_caught_up(kafka):
    return all(
        key in kafka.committed and kafka.committed[key].offset == len(log)
        for key, log in kafka.logs.items()
        if log
    )


def get_counts(kafka):
    return AttemptCounts.parse_metadata(kafka.committed[PARTITION].metadata)


async def restart_until_caught_up(kafka, handler):
    """Return the number of crashes."""
    for crash_count in range(30):
        async with run_consumer(kafka.create_group_consumer(), handler, handler) as running:
            await wait_until(lambda: running.task.done() or is_caught_up(kafka))
            if not running.task.done():
                await running.request_stop()
                return crash_count
            assert isinstance(running.task.exception(), MemoryError)
    pytest.fail("the consumer is in a crash loop")


@pytest.mark.parametrize(
    "poison_positions", [[(0, 0)], [(0, 19)], [(1, 7)], [(0, 3), (0, 4)], [(0, 5), (1, 5)]]
)
async def test_only_poison_records_are_condemned(kafka, monkeypatch, poison_positions):
    monkeypatch.setattr(group_consumer, "_COMMIT_INTERVAL_SECONDS", 0.05)
    records = [
        kafka.append_record(
            TOPIC, partition, b"poison" if (partition, offset) in poison_positions else b"valid"
        )
        for partition in (0, 1)
        for offset in range(20)
    ]
    handler = CrashingHandler()
    assert await restart_until_caught_up(kafka, handler) <= 5 * len(poison_positions)
    for record in records:
        assert (record in handler.poison_records) == (record.value == b"poison")
        assert (record in handler.records) == (record.value == b"valid")
    assert {commit.metadata for commit in kafka.committed.values()} <= {"", "attempts=1"}


async def test_kills_while_writes_are_stalled_condemn_nothing(kafka):
    kafka.append_record(TOPIC, 0, b"valid")
    for _ in range(8):
        handler = CrashingHandler(auto_finish=False)
        async with run_consumer(kafka.create_group_consumer(), handler, handler):
            await wait_until(lambda handler=handler: handler.records or handler.poison_records)
            await wait_until(lambda: not get_counts(kafka).isolated)
        assert not handler.poison_records
    assert get_counts(kafka) == AttemptCounts(total=8)


async def test_kills_of_idle_consumer_do_not_accumulate(kafka):
    kafka.committed[PARTITION] = OffsetAndMetadata(0, "attempts=1")
    handler = CrashingHandler()
    for label in ("run=1", "run=2", "run=3"):
        async with run_consumer(kafka.create_group_consumer(commit_label=label), handler, handler):
            await wait_until(lambda label=label: label in kafka.committed[PARTITION].metadata)
    assert kafka.committed[PARTITION].metadata == "attempts=1 run=3"


async def test_rebalances_and_shutdown_neither_add_nor_erase_crashes(kafka, monkeypatch):
    monkeypatch.setattr(group_consumer, "_DRAIN_TIMEOUT_SECONDS", 0.01)
    kafka.append_record(TOPIC, 0, b"valid")
    kafka.committed[PARTITION] = OffsetAndMetadata(0, "attempts=3 isolated=1")
    handler = CrashingHandler(auto_finish=False)
    handler.wait_until_processed = lambda: wait_until(lambda: not handler.callbacks)
    handler.abandon_records = handler.callbacks.clear
    async with run_consumer(kafka.create_group_consumer(), handler, handler) as running:
        for _ in range(3):
            await wait_until(lambda: handler.callbacks)
            assert get_counts(kafka) == AttemptCounts(total=4, isolated=2)
            await kafka.rebalance()
        await running.request_stop()
    assert (get_counts(kafka), handler.poison_records) == (AttemptCounts(3, 1), [])


async def test_isolated_record_waits_for_records_of_other_partitions(kafka):
    suspect = TopicPartition(TOPIC, 1)
    kafka.committed |= {
        PARTITION: OffsetAndMetadata(0, ""),
        suspect: OffsetAndMetadata(0, "attempts=2"),
    }
    first, second = (kafka.append_record(TOPIC, partition, b"valid") for partition in (0, 1))
    handler = CrashingHandler(auto_finish=False)
    async with run_consumer(kafka.create_group_consumer(), handler, handler):
        await wait_until(lambda: kafka.committed[suspect].metadata == "attempts=3")
        await asyncio.sleep(0.01)
        assert handler.records == [first]
        handler.finish_record(0)
        await wait_until(lambda: handler.records == [first, second])


async def test_isolation_ends_after_time_limit(kafka, monkeypatch):
    monkeypatch.setattr(attempts, "_MAX_ISOLATION_SECONDS", 0.02)
    kafka.committed[PARTITION] = OffsetAndMetadata(0, "attempts=2")
    records = [kafka.append_record(TOPIC, 0, b"valid") for _ in range(5)]
    handler = CrashingHandler(auto_finish=False)
    async with run_consumer(kafka.create_group_consumer(), handler, handler):
        await wait_until(lambda: handler.records == records)


@pytest.mark.parametrize(("is_releasing", "expected"), [(True, []), (False, [5])])
def test_rebalance_or_kill_after_progress_does_not_restart_isolation(is_releasing, expected):
    tracker = AttemptTracker(0, AttemptCounts(total=2))
    tracker.start_attempt(0, high_watermark=100)
    tracker.start_isolated_attempt(5)
    next_tracker = AttemptTracker(5, tracker.get_counts(5, is_releasing))
    next_tracker.start_attempt(5, high_watermark=200)
    assert list(filter(next_tracker.should_isolate, range(5, 200))) == expected
    assert not next_tracker.is_poison(5)


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        (None, AttemptCounts()),
        ("decisions=a isolated=1 attempts=3", AttemptCounts(3, 1)),
        ('{"attempts": 3} max_attempts=4 attempts=x isolated=-1', AttemptCounts()),
    ],
)
def test_unknown_metadata_is_ignored(metadata, expected):
    assert AttemptCounts.parse_metadata(metadata) == expected
