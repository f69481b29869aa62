"""A real handler, dispatcher and producer, over an in-memory Kafka."""

import asyncio
import json
import os
import signal
import time
from functools import partial

import psutil
import pytest

from scoregate_processor.kafka.record import LARGE_RECORD_BYTES
from scoregate_processor.runtime.task_group import ServiceTaskGroup
from scoregate_processor.worker import event_scorer, scoring_dispatcher
from scoregate_processor.worker.event_age import EventAgeTracker
from scoregate_processor.worker.policy_watcher import PolicyWatcher
from scoregate_processor.worker.record_handler import RecordHandler
from scoregate_processor.worker.scoring_dispatcher import DispatchConfig, ScoringDispatcher
from scoregate_scorer import Scorer
from scoregate_scorer.isolation import ChildExitedError
from scoregate_scorer.policy_source import PolicySource
from tests.support.events import VALID_ANSWER, build_chat_response, build_event, write_policy
from tests.support.in_memory_kafka import InMemoryKafka, wait_until

LARGE_CONTEXT = ["x " * LARGE_RECORD_BYTES]


class WorkerHarness:
    def __init__(self, directory):
        self.kafka, self.task_group = InMemoryKafka(), ServiceTaskGroup()
        self.done_offsets = []
        self._directory = directory
        producer = self.kafka.create_producer(self.task_group)
        self.handler = RecordHandler(self.kafka.cluster, "g", producer, self.create_dispatcher())

    def load_policies(self, version="1"):
        path = write_policy(self._directory / "policy.yaml", version=version, min_output_chars=20)
        self._watcher = PolicyWatcher(PolicySource.from_path(path))
        self._watcher.load_stable_files()
        self.policy = self._watcher.policies["test"]
        return self._watcher.policies

    def create_dispatcher(self):
        policies = self.load_policies()
        config = DispatchConfig(self._watcher.source, 1024, self.task_group, EventAgeTracker())
        return ScoringDispatcher(config, policies)

    def submit_record(self, value, is_poison=False, **fields):
        record = self.kafka.append_record("scoregate.responses", 0, value, **fields)
        on_done = partial(self.done_offsets.append, record.offset)
        if is_poison:
            self.handler.handle_poison_record(record, on_done)
        else:
            self.handler.handle_records([(record, on_done)])

    async def read_decisions(self, done_count=1):
        await wait_until(lambda: len(self.done_offsets) >= done_count)
        return [json.loads(r.value) for r in self.kafka.get_records("scoregate.decisions")]

    def list_dead_letter_causes(self):
        records = self.kafka.get_records("scoregate.dead-letters")
        return [dict(record.headers)["cause"].decode() for record in records]


@pytest.fixture
async def worker(tmp_path):
    harness = WorkerHarness(tmp_path)
    yield harness
    await harness.handler.aclose()
    await harness.task_group.aclose()


async def test_decision_goes_to_the_reply_partition(worker):
    worker.submit_record(build_event("e"), headers=[("reply-partition", b"1")])
    [decision] = await worker.read_decisions()
    assert decision["outcome"] == "allow"
    assert worker.kafka.get_records("scoregate.decisions")[0].partition == 1


async def test_block_for_an_invalid_event_keeps_its_readable_fields(worker):
    fields = {"created_at": "2026-01-01T00:00:00", "observed": True, "metadata": {"user": "u1"}}
    worker.submit_record(build_event("small", **fields))
    worker.submit_record(build_event("large", context=LARGE_CONTEXT, **fields))
    for decision in await worker.read_decisions(2):
        assert decision["reason_code"] == "quality.invalid_event"
        assert (decision["observed"], decision["metadata"]) == (True, {"user": "u1"})
    assert len(worker.list_dead_letter_causes()) == 2


@pytest.mark.parametrize("requires_await", [False, True])
@pytest.mark.parametrize("error_class", [KeyError, asyncio.CancelledError, SystemExit])
async def test_scoring_exception_blocks_the_event_and_logs_frames_without_the_message(
    worker, monkeypatch, caplog, error_class, requires_await
):
    def raise_error(*_, **__):
        raise error_class(VALID_ANSWER)

    monkeypatch.setattr(
        Scorer, "ascore_exchange" if requires_await else "score_exchange", raise_error
    )
    monkeypatch.setattr(worker.policy.scorer, "requires_await", requires_await)
    worker.submit_record(build_event("e"))
    [decision] = await worker.read_decisions()
    assert decision["reason_code"] == "quality.invalid_event"
    assert worker.list_dead_letter_causes() == [f"could not be scored: {error_class.__name__}"]
    [stack] = [record.stack for record in caplog.records if hasattr(record, "stack")]
    assert "raise_error" in stack
    assert VALID_ANSWER not in stack
    assert worker.task_group.failure is None


async def test_exception_after_scoring_fails_the_task_group_and_completes_nothing(
    worker, monkeypatch
):
    monkeypatch.setattr(worker.policy.scorer, "requires_await", True)
    monkeypatch.setattr(worker.handler, "_publish_decision", None)
    worker.submit_record(build_event("e"))
    with pytest.raises(TypeError):
        await worker.task_group.raise_on_failure()
    assert not worker.done_offsets


async def test_abandoned_record_gets_no_decision_or_dead_letter(worker, monkeypatch):
    monkeypatch.setattr(Scorer, "ascore_exchange", lambda *_, **__: asyncio.Event().wait())
    monkeypatch.setattr(worker.policy.scorer, "requires_await", True)
    worker.submit_record(build_event("started"))
    await asyncio.sleep(0)
    worker.submit_record(build_event("not started"))
    worker.handler.abandon_records()
    await worker.handler.wait_until_processed()
    assert await worker.read_decisions(0) == worker.list_dead_letter_causes() == []
    assert worker.task_group.failure is None


async def test_expensive_events_are_scored_in_a_child_after_small_ones(worker, monkeypatch):
    many_choices = {"choices": build_chat_response(VALID_ANSWER)["choices"] * 100}
    worker.submit_record(build_event("large", context=LARGE_CONTEXT))
    worker.submit_record(build_event("choices", response=many_choices))
    worker.submit_record(build_event("small"))
    monkeypatch.setattr(Scorer, "score_exchange", None)  # the child is not affected
    decisions = await worker.read_decisions(3)
    assert [(d["event_id"], d["outcome"]) for d in decisions] == [
        ("small", "allow"),
        ("large", "allow"),
        ("choices", "allow"),
    ]


async def test_one_killed_scoring_process_does_not_reject_its_event(worker):
    existing_children = set(psutil.Process().children())
    worker.submit_record(build_event("large", context=LARGE_CONTEXT))
    await wait_until(lambda: set(psutil.Process().children()) - existing_children)
    [child] = set(psutil.Process().children()) - existing_children
    os.kill(child.pid, signal.SIGKILL)
    [decision] = await worker.read_decisions()
    assert decision["outcome"] == "allow"


async def test_event_that_kills_every_scoring_process_is_blocked_by_its_key(worker, monkeypatch):
    def raise_child_exited(*_):
        raise ChildExitedError(-9)

    monkeypatch.setattr(scoring_dispatcher.ProcessPool, "call", raise_child_exited)
    worker.submit_record(build_event("large", context=LARGE_CONTEXT), key=b"large")
    worker.submit_record(build_event("no key", context=LARGE_CONTEXT))
    [decision] = await worker.read_decisions(2)
    assert (decision["event_id"], decision["outcome"]) == ("large", "block")
    assert len(worker.list_dead_letter_causes()) == 2


async def test_poison_record_is_blocked_unscored_and_keeps_its_metadata(worker):
    worker.submit_record(build_event("e", metadata={"user": "u1"}), is_poison=True)
    [decision] = await worker.read_decisions()
    assert (decision["outcome"], decision["metadata"]) == ("block", {"user": "u1"})
    assert worker.list_dead_letter_causes() == ["scoring it repeatedly killed the process"]


async def test_event_in_flight_finishes_under_its_original_policy(worker):
    worker.submit_record(build_event("old", context=LARGE_CONTEXT))
    await worker.handler.replace_policies(worker.load_policies(version="2"))
    worker.submit_record(build_event("new"))
    decisions = await worker.read_decisions(2)
    assert {d["event_id"]: d["policy"]["version"] for d in decisions} == {"old": "1", "new": "2"}


async def test_event_expires_while_it_waits_behind_slow_checks(worker, monkeypatch):
    async def wait_indefinitely(*_, **__):
        await asyncio.Event().wait()

    monkeypatch.setattr(Scorer, "ascore_exchange", wait_indefinitely)
    monkeypatch.setattr(worker.policy.scorer, "requires_await", True)
    monkeypatch.setattr(event_scorer, "_EXPIRY_GRACE_SECONDS", 0)
    worker.submit_record(build_event("e", decide_by=time.time() + 0.3))
    [decision] = await worker.read_decisions()
    assert decision["reason_code"] == "quality.expired"
    assert not worker.list_dead_letter_causes()


async def test_each_record_of_a_mixed_batch_gets_its_own_result(worker):
    values = [
        build_event("short", "No."),
        build_event("large", VALID_ANSWER, context=LARGE_CONTEXT),
        b'{"event_id": "invalid"}',
        build_event("valid", VALID_ANSWER),
    ]
    records = [worker.kafka.append_record("scoregate.responses", 0, value) for value in values]
    worker.handler.handle_records(
        [(record, partial(worker.done_offsets.append, record.offset)) for record in records]
    )
    decisions = await worker.read_decisions(len(records))
    assert [(d["event_id"], d["source"]["offset"], d["outcome"]) for d in decisions] == [
        ("short", 0, "block"),
        ("invalid", 2, "block"),
        ("valid", 3, "allow"),
        ("large", 1, "allow"),
    ]


async def test_event_loop_runs_between_the_events_of_a_slow_batch(worker, monkeypatch):
    monkeypatch.setattr(scoring_dispatcher, "_MAX_BATCH_SECONDS", -1)
    values = [build_event(f"e{index}") for index in range(3)]
    records = [worker.kafka.append_record("scoregate.responses", 0, value) for value in values]
    results = []
    worker.create_dispatcher().dispatch_records([(record, results.append) for record in records])
    result_counts = set()
    while len(results) < len(records):
        result_counts.add(len(results))
        await asyncio.sleep(0)
    assert result_counts == {0, 1, 2}
    assert [result.decision["event_id"] for result in results] == ["e0", "e1", "e2"]
