"""A dispatcher that serves a directory of policies."""

import asyncio
import threading

import pytest

from scoregate_processor.kafka.record import LARGE_RECORD_BYTES
from scoregate_processor.runtime.task_group import ServiceTaskGroup
from scoregate_processor.worker import metrics
from scoregate_processor.worker.policy_runner import PerPolicyExecutor
from scoregate_processor.worker.policy_watcher import PolicyWatcher
from scoregate_processor.worker.scoring_dispatcher import DispatchConfig, ScoringDispatcher
from scoregate_scorer.policy_source import PolicySource
from tests.support.events import build_event, write_policy
from tests.support.in_memory_kafka import InMemoryKafka, wait_until

MAX_RUNNING_JOBS = 64


class DispatcherHarness:
    def __init__(self, directory):
        write_policy(directory / "lenient.yaml", "lenient", min_output_chars=1)
        write_policy(directory / "strict.yaml", "strict", min_output_chars=500)
        watcher = PolicyWatcher(PolicySource.from_path(directory, "strict"))
        watcher.load_stable_files()
        self.policies, self.kafka, self.decisions = watcher.policies, InMemoryKafka(), []
        self.task_group = ServiceTaskGroup()
        config = DispatchConfig(watcher.source, MAX_RUNNING_JOBS, self.task_group, None)
        self.dispatcher = ScoringDispatcher(config, self.policies)

    def submit_events(self, *values, topic="scoregate.responses"):
        records = [self.kafka.append_record(topic, 0, value) for value in values]
        self.dispatcher.dispatch_records(
            [(record, lambda result: self.decisions.append(result.decision)) for record in records]
        )


@pytest.fixture
async def harness(tmp_path):
    harness = DispatcherHarness(tmp_path)
    yield harness
    await harness.dispatcher.aclose()
    await harness.task_group.aclose()


@pytest.mark.parametrize(
    ("topic", "context"),
    [
        ("scoregate.responses", None),
        ("scoregate.responses", ["x " * LARGE_RECORD_BYTES]),
        ("scoregate.responses.prefixes", None),
    ],
    ids=["inline", "child", "prefix"],
)
async def test_each_event_is_decided_under_its_policy(harness, topic, context):
    names = ["lenient", "strict", None, "nobody"]
    harness.submit_events(
        *(build_event("e", context=context, policy=n) for n in names), topic=topic
    )
    await harness.dispatcher.wait_until_idle()
    assert [(d["policy"]["name"], d["reason_code"]) for d in harness.decisions] == [
        ("lenient", "ok"),
        ("strict", "quality.too_short"),
        ("strict", "quality.too_short"),
        ("nobody", "quality.unknown_policy"),
    ]


async def test_blocking_checks_of_one_policy_do_not_delay_another(harness, monkeypatch):
    asyncio.get_running_loop().set_default_executor(PerPolicyExecutor())
    release_event, started_names = threading.Event(), []
    for name, check in [("strict", release_event.wait), ("lenient", int)]:
        scorer = harness.policies[name].scorer

        async def score_in_thread(*_, name=name, check=check, scorer=scorer, **__):
            started_names.append(name)
            await asyncio.to_thread(check)
            return scorer.build_unscored_result("allow", "ok")

        monkeypatch.setattr(scorer, "requires_await", True)
        monkeypatch.setattr(scorer, "ascore_exchange", score_in_thread)
    try:
        harness.submit_events(*[build_event("slow")] * 100, build_event("fast", policy="lenient"))
        await wait_until(lambda: harness.decisions)
        assert [decision["event_id"] for decision in harness.decisions] == ["fast"]
        assert started_names.count("strict") == MAX_RUNNING_JOBS
    finally:
        release_event.set()
    await harness.dispatcher.wait_until_idle()
    assert len(harness.decisions) == 101


async def test_reload_closes_only_the_replaced_policy(harness, monkeypatch):
    closed_names = []
    for name, policy in harness.policies.items():

        async def record_close(name=name):
            closed_names.append(name)

        monkeypatch.setattr(policy.scorer, "aclose", record_close)
    successor = harness.dispatcher.create_successor({"strict": harness.policies["strict"]})
    await harness.dispatcher.aclose([successor])
    assert closed_names == ["lenient"]


def test_labels_beyond_the_limit_share_one_series():
    counter = metrics.Counter("failures", "", ["reason"], registry=None)
    series = metrics._BoundedSeries(counter, ["reserved"])
    for label in [*map(str, range(500)), "reserved", "0"]:
        series[label].inc()
    [family] = counter.collect()
    counts = {s.labels["reason"]: s.value for s in family.samples if s.name.endswith("_total")}
    assert (len(counts), counts["other"], counts["reserved"], counts["0"]) == (202, 300, 1, 2)
