"""A real client and producer over an in-memory Kafka. Each test plays the worker."""

import asyncio
import json
import resource
from contextlib import asynccontextmanager, nullcontext
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY, CollectorRegistry

from scoregate_processor.client import decision_channel
from scoregate_processor.client.client_metrics import ClientMetrics
from scoregate_processor.client.event_encoding import EventTooLargeError, prepare_request
from scoregate_processor.gateway import DecisionClient
from scoregate_processor.kafka.topic_reader import TopicReader
from scoregate_schemas import Decision
from scoregate_schemas.codec import get_utc_now
from scoregate_schemas.decision import compute_decision_id
from scoregate_schemas.errors import InputError, ScoregateError
from tests.support.events import VALID_ANSWER, build_chat_response
from tests.support.in_memory_kafka import InMemoryKafka, wait_until

RESPONSE = build_chat_response(VALID_ANSWER)
POLICY = {"name": "live", "version": "1", "fingerprint": "f"}


class EmptyTopicReader(TopicReader):
    async def fetch_end_offsets(self):
        return dict.fromkeys(self.partitions, 0)


@pytest.fixture
def kafka(monkeypatch):
    kafka = InMemoryKafka()
    kafka.is_reachable = True

    async def ensure_topics(*_):
        if not kafka.is_reachable:
            raise ScoregateError("cannot reach Kafka")
        return SimpleNamespace(max_event_bytes=2**20)

    def open_producer(*_, task_group, delivery_timeout_seconds):
        return nullcontext(kafka.create_producer(task_group, delivery_timeout_seconds))

    @asynccontextmanager
    async def open_topic_reader(cluster, kind, task_group):
        async with kafka.open_consumer(cluster, task_group) as consumer:
            yield EmptyTopicReader(consumer, cluster.get_topic(kind), [0, 1])

    for function in (ensure_topics, open_producer, open_topic_reader):
        monkeypatch.setattr(decision_channel, function.__name__, function)
    monkeypatch.setattr(decision_channel, "_RECONNECT_SECONDS", 0.001)
    return kafka


async def reply_to_next_event(kafka, outcome="allow", reason_code="ok", **fields):
    """Decide the event that has no decision yet."""

    def list_undecided_records():
        decided_keys = {record.key for record in kafka.get_records("scoregate.decisions")}
        return [r for r in kafka.get_records("scoregate.responses") if r.key not in decided_keys]

    await wait_until(list_undecided_records)
    [record] = list_undecided_records()
    decision = Decision(
        decision_id=compute_decision_id(record.value),
        event_id=json.loads(record.value)["event_id"],
        outcome=outcome,
        verdict=outcome,
        reason_code=reason_code,
        decided_at=get_utc_now(),
        policy=POLICY,
        scorer_version="",
        **fields,
    )
    partition = int(dict(record.headers)["reply-partition"]) % kafka.cluster.partitions
    kafka.append_record("scoregate.decisions", partition, decision.encode(), record.key)
    return decision


async def decide_with_reply(client, kafka, *arguments, **fields):
    decision, _ = await asyncio.gather(
        client.decide({}, RESPONSE), reply_to_next_event(kafka, *arguments, **fields)
    )
    return decision


async def test_client_changes_no_global_state_and_exports_metrics_only_on_request(kafka):
    def get_host_state():
        metric_names = {metric.name for metric in REGISTRY.collect()}
        return metric_names, resource.getrlimit(resource.RLIMIT_NOFILE), asyncio.all_tasks()

    state_before, registry = get_host_state(), CollectorRegistry()
    async with DecisionClient(), DecisionClient(metrics=ClientMetrics(registry)) as client:
        assert (await decide_with_reply(client, kafka)).outcome == "allow"
    assert get_host_state() == state_before
    assert registry.get_sample_value("scoregate_gateway_wait_seconds_count") == 1


async def test_unexpected_policy_is_not_retryable(kafka):
    async with DecisionClient(expect_policy="other") as client:
        decision = await decide_with_reply(client, kafka)
    assert decision.details == {"cause": "unexpected_policy", "retryable": False}


@pytest.mark.parametrize(
    ("failed_call", "expected"),
    [
        ({"status": 503}, {"retryable": True}),
        ({"permanent": True, "status": 401}, {"retryable": False, "error_code": "http_401"}),
        ({"permanent": True, "code": "no_quota"}, {"retryable": False, "error_code": "no_quota"}),
    ],
)
async def test_permanent_grader_failure_is_not_retryable_and_keeps_its_code(
    kafka, failed_call, expected
):
    details = {"outage": True, "failed_calls": [{"call": "assertion", **failed_call}]}
    async with DecisionClient() as client:
        decision = await decide_with_reply(client, kafka, "block", "rubric", details=details)
    assert decision.details == {"cause": "remote_outage", **expected}


async def test_timeout_is_retryable_only_if_a_worker_is_running(kafka):
    async with DecisionClient(timeout=0.2, reply_partition=0) as client:
        waiting = asyncio.create_task(client.decide({}, RESPONSE))
        kafka.append_record("scoregate.decisions", 0, b"{}", b"another client's event")
        assert (await waiting).details == {"cause": "timeout", "retryable": True}
        for decision in await asyncio.gather(*(client.decide({}, RESPONSE) for _ in range(5))):
            assert decision.details == {"cause": "timeout", "retryable": False}
        assert client.refusal().details == {"cause": "breaker", "retryable": False}
    assert len(kafka.get_records("scoregate.receipts")) == 6


@pytest.mark.parametrize("second_reply", [("allow", "ok"), ("block", "quality.expired")])
async def test_event_that_expires_early_is_published_once_more(kafka, second_reply):
    async with DecisionClient() as client:
        waiting = asyncio.create_task(client.decide({}, RESPONSE))
        await reply_to_next_event(kafka, "block", "quality.expired")
        expected = await reply_to_next_event(kafka, *second_reply)
        decision = await waiting
    assert (decision.event_id, decision.outcome) == (expected.event_id, expected.outcome)


async def test_client_reads_another_partition_when_its_own_is_removed(kafka):
    async with DecisionClient(reply_partition=1) as client:
        kafka.cluster = type(kafka.cluster)(partitions=1)
        for _ in range(2):  # the first was published with the old reply partition
            assert (await decide_with_reply(client, kafka)).outcome == "allow"


async def test_observed_events_queue_until_kafka_is_reachable(kafka):
    kafka.is_reachable = False
    with pytest.raises(ScoregateError):
        await DecisionClient().__aenter__()
    async with DecisionClient(wait_for_kafka=False) as client:
        assert client.observe({}, RESPONSE).outcome == "allow"
        await asyncio.sleep(0.01)
        assert "not connected" in client.unready()
        kafka.is_reachable = True
        await wait_until(lambda: kafka.get_records("scoregate.responses"))
        assert client.unready() is None


async def test_request_made_before_the_connection_gets_its_decision(kafka):
    async with DecisionClient(wait_for_kafka=False, on_timeout="allow") as client:
        assert (await decide_with_reply(client, kafka, "block", "short")).outcome == "block"


async def test_failure_of_the_reader_is_reported_and_cancels_no_host_task(kafka):
    async with DecisionClient() as client:
        kafka.poll_error = KeyError()
        with pytest.raises(KeyError):
            await client.raise_on_failure()
        assert client.unready() == "a background task failed with KeyError"


async def test_event_size_limit_follows_the_cluster(kafka):
    async with DecisionClient() as client:
        with pytest.raises(EventTooLargeError, match="1 MiB"):
            await client.decide({"input": "x" * 2**20}, RESPONSE)


async def test_refusal_counts_a_request_until_its_task_decides_or_ends(kafka):
    async def call_failing_provider():
        assert client.refusal() is None

    async with DecisionClient() as client:
        assert client.refusal() is client.refusal() is None
        await asyncio.create_task(call_failing_provider())
        await asyncio.sleep(0)  # for the task's done callbacks
        assert client.admission.provider_call_count == 1
        replying = asyncio.create_task(reply_to_next_event(kafka))
        assert await client.decide({}, RESPONSE) == await replying
        assert client.admission.provider_call_count == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"timeout": -5}, "timeout must be .* got -5"), ({"on_timeout": "skip"}, "got 'skip'")],
)
def test_invalid_argument_is_named_with_its_value(arguments, message):
    with pytest.raises(InputError, match=message):
        DecisionClient(**arguments)


async def test_concurrent_calls_with_one_event_id_each_get_their_own_result(kafka):
    async with DecisionClient(timeout=0.5) as client, asyncio.timeout(10):

        def start_call(answer):
            request, response = prepare_request({}, None), build_chat_response(answer)
            return asyncio.create_task(client.decide_prepared(request, response, event_id="same"))

        decided_task = start_call("first")
        expected = await reply_to_next_event(kafka)
        undecided_tasks = [start_call("second"), start_call("third")]
        assert await decided_task == expected
        decisions = await asyncio.gather(*undecided_tasks)
        assert [decision.details["cause"] for decision in decisions] == ["timeout"] * 2
