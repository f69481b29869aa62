import asyncio
import logging
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiokafka import errors
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from scoregate_processor.kafka import admin
from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.aiokafka_patches import PatchedAdminClient
from scoregate_processor.kafka.config import DEFAULT_MAX_MESSAGE_BYTES, TOPIC_KINDS, Cluster
from scoregate_processor.kafka.topic_settings import BrokerDefaults, describe_misconfigurations
from scoregate_schemas.errors import ScoregateError
from scoregate_schemas.event import MAX_EVENT_BYTES


@pytest.fixture
def admin_client(brokers):
    return AdminClient({"bootstrap.servers": brokers, "log_level": 0})


@pytest.fixture
def cluster(brokers, prefix):
    return Cluster(brokers, prefix, partitions=2, retention_days=1)


def fetch_configs(admin_client, topic):
    [future] = admin_client.describe_configs([ConfigResource("topic", topic)]).values()
    return {name: entry.value for name, entry in future.result().items()}


async def test_concurrent_services_create_each_topic_once(admin_client, cluster, caplog):
    caplog.set_level(logging.INFO, admin.__name__)
    results = await asyncio.gather(*(ensure_topics(cluster, *TOPIC_KINDS) for _ in range(12)))

    assert {limits.max_event_bytes for limits in results} == {MAX_EVENT_BYTES}
    topics = [cluster.get_topic(kind) for kind in TOPIC_KINDS]
    log_records = [record for record in caplog.records if record.name == admin.__name__]
    assert sorted(record.topic for record in log_records) == sorted(topics)
    metadata = admin_client.list_topics(timeout=30).topics
    assert [len(metadata[topic].partitions) for topic in topics] == [2, 2, 2, 2, 1, 2, 2, 2]
    assert fetch_configs(admin_client, cluster.get_topic("prefixes"))["retention.ms"] == "600000"
    configs = fetch_configs(admin_client, cluster.get_topic("responses"))
    assert configs["max.message.bytes"] == str(DEFAULT_MAX_MESSAGE_BYTES)
    assert configs["retention.ms"] == "86400000"
    assert fetch_configs(admin_client, cluster.get_topic("policies"))["cleanup.policy"] == "compact"


async def test_existing_topic_is_unchanged_and_harmful_settings_are_logged(
    admin_client, cluster, caplog
):
    responses, policies, decisions = map(cluster.get_topic, ("responses", "policies", "decisions"))
    topics = [NewTopic(name, 1) for name in (responses, policies, decisions)]
    for future in admin_client.create_topics(topics).values():
        future.result()
    limits = await ensure_topics(cluster, *TOPIC_KINDS)

    assert 1_000_000 < limits.max_event_bytes < limits.max_message_bytes == 1048588
    warnings = sorted(record.message for record in caplog.records if record.levelname == "WARNING")
    assert [warning.partition(",")[0] for warning in warnings] == [
        f"the topic {policies} has cleanup.policy=delete",
        f"the topic {responses} has max.message.bytes=1048588",
    ]
    assert fetch_configs(admin_client, policies)["cleanup.policy"] == "delete"


async def test_rejected_topic_fails_only_services_that_require_it(admin_client, cluster, prefix):
    admin_client.create_topics([NewTopic(f"{prefix}_replays", 1)])[f"{prefix}_replays"].result()
    await ensure_topics(cluster, "responses")
    with pytest.raises(ScoregateError, match=rf"{prefix}\.replays is missing.*collides"):
        await ensure_topics(cluster, "replays")


async def test_transient_error_is_retried_until_timeout(cluster, monkeypatch):
    create_topics, failures = PatchedAdminClient.create_topics, [errors.NodeNotReadyError()] * 3

    async def create_topics_after_failures(client, topics):
        if failures:
            raise failures.pop()
        return await create_topics(client, topics)

    monkeypatch.setattr(PatchedAdminClient, "create_topics", create_topics_after_failures)
    with monkeypatch.context() as patch:
        patch.setattr(admin, "_RETRY_TIMEOUT_SECONDS", 0)
        with pytest.raises(ScoregateError, match=r"cannot set up topics at .*NodeNotReady"):
            await ensure_topics(cluster, "responses")
    await ensure_topics(cluster, "responses")
    assert not failures


@pytest.mark.parametrize(("cap_bytes", "expected_bytes"), [(2**23, 2**23), (2**20, 1048588)])
async def test_rejected_message_size_falls_back(cluster, monkeypatch, cap_bytes, expected_bytes):
    """A managed service enforces its cap with a topic policy, which a local broker lacks."""
    create_topics = PatchedAdminClient.create_topics

    async def create_topics_under_policy(client, topics):
        [topic] = topics
        if int(topic.topic_configs.get("max.message.bytes", 0)) > cap_bytes:
            return SimpleNamespace(topic_errors=[(topic.name, errors.PolicyViolationError.errno)])
        return await create_topics(client, topics)

    monkeypatch.setattr(PatchedAdminClient, "create_topics", create_topics_under_policy)
    limits = await ensure_topics(cluster, "responses")
    assert limits.max_event_bytes < limits.max_message_bytes == expected_bytes
    assert await ensure_topics(cluster, "responses") == limits


async def test_message_size_option_sets_topic_limit(admin_client, cluster):
    limits = await ensure_topics(replace(cluster, max_message_bytes=3_000_000), "responses")
    configs = fetch_configs(admin_client, cluster.get_topic("responses"))
    assert limits.max_message_bytes == int(configs["max.message.bytes"]) == 3_000_000


@pytest.mark.parametrize(
    ("replica_count", "min_in_sync_count", "broker_count", "defaults", "expected_settings"),
    [
        (1, 1, 1, BrokerDefaults(), []),
        (3, 2, 5, BrokerDefaults(), []),
        (2, 1, 3, BrokerDefaults(), ["replication.factor=2"]),
        (3, 1, 3, BrokerDefaults(), ["min.insync.replicas=1"]),
        (2, 1, 2, BrokerDefaults(3, 2), ["replication.factor=2", "min.insync.replicas=1"]),
    ],
)
def test_weak_replication_is_described(
    replica_count, min_in_sync_count, broker_count, defaults, expected_settings
):
    configs = {"min.insync.replicas": str(min_in_sync_count)}
    descriptions = describe_misconfigurations(
        Cluster(), "decisions", configs, replica_count, broker_count, defaults
    )
    assert [description.partition(",")[0] for description in descriptions] == expected_settings
