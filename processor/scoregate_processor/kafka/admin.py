"""Creates missing topics, checks existing ones, and reads a group's committed offsets."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from aiokafka import errors
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.metadata import MetadataRequest

from scoregate_processor.kafka.config import TOPIC_KINDS, Cluster, TopicKind
from scoregate_processor.kafka.connection import describe_error, open_admin_client
from scoregate_processor.kafka.topic_settings import (
    PREFERRED_REPLICA_COUNT,
    BrokerDefaults,
    TopicLimits,
    build_topic_configs,
    describe_misconfigurations,
    list_message_limits,
)
from scoregate_schemas.errors import ScoregateError

_RETRY_TIMEOUT_SECONDS = 30
_RETRY_DELAY_SECONDS = 0.05
_KAFKA_DEFAULT_MESSAGE_LIMIT_BYTES = 2**20
_CONFIG_ERRORS = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)
log = logging.getLogger(__name__)


class TopicUnavailableError(ScoregateError):
    """An ACL hides a required topic, or the topic is missing and cannot be created."""


@dataclass(frozen=True)
class TopicState:
    error_class: Any  # aiokafka's `NoError` if the topic exists.
    replica_count: int


@dataclass(frozen=True)
class ClusterState:
    topics: dict[TopicKind, TopicState]
    broker_count: int  # Live brokers only.


async def ensure_topics(cluster: Cluster, *required_kinds: TopicKind) -> TopicLimits:
    """Create every missing topic that the ACLs allow. Fail only for one of `required_kinds`.

    Call it before starting any other client: a broker that auto-creates topics would give them
    its own settings.
    """
    async with open_admin_client(cluster) as admin:
        setup = TopicSetup(admin, cluster, required_kinds)
        state = await _retry_request(setup.create_missing_topics, "set up topics", cluster)
        return await setup.check_topics(state)


async def fetch_committed_offsets(
    cluster: Cluster, group_id: str, kind: TopicKind
) -> dict[int, int]:
    """Return the group's committed offset for each partition of the topic that has one."""
    async with open_admin_client(cluster) as admin:
        commits = await _retry_request(
            lambda: admin.list_consumer_group_offsets(group_id),
            f"read the offsets of the group {group_id}",
            cluster,
        )
    return {
        topic_partition.partition: commit.offset
        for topic_partition, commit in commits.items()
        if topic_partition.topic == cluster.get_topic(kind) and commit.offset >= 0
    }


async def fetch_cluster_state(network_client: Any, cluster: Cluster) -> ClusterState:
    """Request our topics by name, because a list of all topics omits those that an ACL hides."""
    kinds = {cluster.get_topic(kind): kind for kind in TOPIC_KINDS}
    request = MetadataRequest(list(kinds), allow_auto_topic_creation=False)
    response = await network_client.send(network_client.get_random_node(), request)
    topics = {}
    for error_code, name, *_, partitions in response.topics:
        replica_counts = [len(replicas) for _, _, _, replicas, *_ in partitions]
        topics[kinds[name]] = TopicState(
            errors.for_code(error_code), min(replica_counts, default=0)
        )
    return ClusterState(topics, len(response.brokers))


async def _retry_request[T](
    send_request: Callable[[], Awaitable[T]], action: str, cluster: Cluster
) -> T:
    deadline = time.monotonic() + _RETRY_TIMEOUT_SECONDS
    while True:
        try:
            return await send_request()
        except (errors.KafkaError, TimeoutError) as error:
            if not getattr(error, "retriable", True) or time.monotonic() > deadline:
                message = f"cannot {action} at {cluster.brokers}: {describe_error(error)}"
                is_denied = isinstance(error, errors.TopicAuthorizationFailedError)
                raise (TopicUnavailableError if is_denied else ScoregateError)(message) from None
            await asyncio.sleep(_RETRY_DELAY_SECONDS)


class TopicSetup:
    def __init__(self, admin: Any, cluster: Cluster, required_kinds: Sequence[TopicKind]) -> None:
        self._admin = admin
        self._cluster = cluster
        self._required_kinds = required_kinds
        self._defaults = BrokerDefaults()
        self._max_message_bytes = cluster.max_message_bytes

    async def create_missing_topics(self) -> ClusterState:
        """Raise a retriable error until the broker that responds has every required topic."""
        state = await fetch_cluster_state(self._admin.client, self._cluster)
        if denied_topics := {
            self._cluster.get_topic(kind)
            for kind in self._required_kinds
            if state.topics[kind].error_class is errors.TopicAuthorizationFailedError
        }:
            raise errors.TopicAuthorizationFailedError(denied_topics)
        missing_kinds = [
            kind
            for kind in TOPIC_KINDS
            if state.topics[kind].error_class is errors.UnknownTopicOrPartitionError
        ]
        try:
            self._defaults = await self._fetch_broker_defaults()
        except errors.KafkaError as error:  # Some managed services do not support the request.
            if error.retriable and missing_kinds:
                raise
        for kind in missing_kinds:
            await self._create_topic(kind)
        for kind in self._required_kinds:
            if (error_class := state.topics[kind].error_class) is not errors.NoError:
                raise error_class(self._cluster.get_topic(kind))
        return state

    async def check_topics(self, state: ClusterState) -> TopicLimits:
        """Log a warning for each harmful setting of a required topic."""
        topics = {kind: self._cluster.get_topic(kind) for kind in self._required_kinds}
        try:
            configs = await self._fetch_configs(ConfigResourceType.TOPIC, *topics.values())
        except errors.KafkaError:
            configs = {}
        max_message_bytes = self._max_message_bytes
        for kind, topic in topics.items():
            topic_configs, replica_count = configs.get(topic, {}), state.topics[kind].replica_count
            for description in describe_misconfigurations(
                self._cluster,
                kind,
                topic_configs,
                replica_count,
                state.broker_count,
                self._defaults,
            ):
                log.warning("the topic %s has %s", topic, description)
            if kind == "responses":
                topic_limit = int(topic_configs.get("max.message.bytes", max_message_bytes))
                max_message_bytes = min(topic_limit, self._cluster.max_message_bytes)
        return TopicLimits(max_message_bytes)

    async def _fetch_broker_defaults(self) -> BrokerDefaults:
        node_id = str(self._admin.client.get_random_node())
        configs = (await self._fetch_configs(ConfigResourceType.BROKER, node_id)).get(node_id, {})
        return BrokerDefaults(
            replica_count=int(configs.get("default.replication.factor") or 1),
            min_in_sync_count=int(configs.get("min.insync.replicas") or 1),
        )

    async def _fetch_configs(self, resource_type: Any, *names: str) -> dict[str, dict[str, str]]:
        """Without the DescribeConfigs ACL, a resource's configs are empty."""
        resources = [ConfigResource(resource_type, name) for name in names]
        return {
            name: {key: value for key, value, *_ in entries}
            for response in await self._admin.describe_configs(resources)
            for *_, name, entries in response.resources
        }

    async def _create_topic(self, kind: TopicKind) -> None:
        """Request the preferred replica count and message limit, and lower what is rejected.

        The live broker count is no guide: the controller also places replicas on brokers that are
        temporarily down.
        """
        name = self._cluster.get_topic(kind)
        partition_count = 1 if kind == "policies" else self._cluster.partitions
        replica_count = max(PREFERRED_REPLICA_COUNT, self._defaults.replica_count)
        max_message_bytes, *fallback_limits = list_message_limits(self._cluster)
        while True:
            min_in_sync_count = self._defaults.get_min_in_sync_count(replica_count)
            configs = build_topic_configs(self._cluster, kind, min_in_sync_count, max_message_bytes)
            topic = NewTopic(name, partition_count, replica_count, topic_configs=configs)
            [(_, error_code, *message)] = (await self._admin.create_topics([topic])).topic_errors
            error_class = errors.for_code(error_code)
            if (
                error_class is errors.InvalidReplicationFactorError
                and replica_count > self._defaults.replica_count
            ):
                replica_count -= 1
            elif error_class in _CONFIG_ERRORS and fallback_limits:
                max_message_bytes = fallback_limits.pop(0)
            else:
                break
        if error_class is errors.NoError:
            fields = {"topic": name, "partitions": partition_count, "replicas": replica_count}
            log.info("created topic", extra=fields | configs)
            if kind == "responses":
                self._max_message_bytes = max_message_bytes or _KAFKA_DEFAULT_MESSAGE_LIMIT_BYTES
        elif kind in self._required_kinds:
            _raise_creation_error(name, error_class(*message))


def _raise_creation_error(topic: str, error: Any) -> None:
    """Return normally if the next metadata request can still find the topic."""
    if error.retriable or isinstance(error, errors.TopicAlreadyExistsError):
        return
    is_denied = isinstance(error, errors.TopicAuthorizationFailedError)
    cause = "that needs the Create ACL" if is_denied else error
    raise TopicUnavailableError(f"the topic {topic} is missing and cannot be created: {cause}")
