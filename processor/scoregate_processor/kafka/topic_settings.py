"""The settings that each topic should have, and the consequences of other values. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass

from scoregate_processor.kafka.config import PREFIX_TOPIC_PARENTS, Cluster, TopicKind
from scoregate_schemas.event import MAX_EVENT_BYTES

PREFERRED_REPLICA_COUNT = 3
_DAY_MS = 86_400_000
_PREFIX_RETENTION_MS = 600_000
_FALLBACK_MESSAGE_LIMITS_BYTES = (8 * 2**20, 4 * 2**20, 2 * 2**20)


@dataclass(frozen=True)
class BrokerDefaults:
    """The cluster's `default.replication.factor` and `min.insync.replicas`."""

    replica_count: int = 1
    min_in_sync_count: int = 1

    def get_min_in_sync_count(self, replica_count: int) -> int:
        """Return the `min.insync.replicas` for a topic with `replica_count` replicas."""
        preferred_count = 2 if replica_count >= PREFERRED_REPLICA_COUNT else 1
        return min(replica_count, max(preferred_count, self.min_in_sync_count))


@dataclass(frozen=True)
class TopicLimits:
    max_message_bytes: int  # Of the responses topic.

    @property
    def max_event_bytes(self) -> int:
        """The largest event that fits with its key and headers, even if it does not compress."""
        overhead_bytes = self.max_message_bytes // 128 + 1024
        return min(MAX_EVENT_BYTES, self.max_message_bytes - overhead_bytes)


def list_message_limits(cluster: Cluster) -> list[int | None]:
    """Return the `max.message.bytes` values to request in turn. None is the cluster's default."""
    requested = cluster.max_message_bytes
    return [requested, *(size for size in _FALLBACK_MESSAGE_LIMITS_BYTES if size < requested), None]


def build_topic_configs(
    cluster: Cluster, kind: TopicKind, min_in_sync_count: int, max_message_bytes: int | None
) -> dict[str, str]:
    # `compression.type` keeps its default, so the broker stores batches as they were produced.
    configs = {"min.insync.replicas": str(min_in_sync_count)}
    if max_message_bytes is not None:
        configs["max.message.bytes"] = str(max_message_bytes)
    if kind == "policies":
        return configs | {"cleanup.policy": "compact"}
    if kind in PREFIX_TOPIC_PARENTS:
        return configs | dict.fromkeys(("retention.ms", "segment.ms"), str(_PREFIX_RETENTION_MS))
    days = cluster.dead_letter_retention_days if kind == "dead-letters" else cluster.retention_days
    # Retention removes only closed segments, so close one every day.
    return configs | {"retention.ms": str(days * _DAY_MS), "segment.ms": str(_DAY_MS)}


def describe_misconfigurations(
    cluster: Cluster,
    kind: TopicKind,
    configs: dict[str, str],
    replica_count: int,
    broker_count: int,
    defaults: BrokerDefaults,
) -> Iterator[str]:
    """Yield each harmful setting with its consequence. `configs` is empty if an ACL hides it."""
    expected_count = max(defaults.replica_count, min(PREFERRED_REPLICA_COUNT, broker_count))
    if replica_count < expected_count:
        yield (
            f"replication.factor={replica_count}, so a broker failure can lose records; "
            f"it should be {expected_count}"
        )
    expected_count = defaults.get_min_in_sync_count(replica_count)
    if (count := int(configs.get("min.insync.replicas", expected_count))) < expected_count:
        yield (
            f"min.insync.replicas={count}, so a broker failure can lose acknowledged records; "
            f"it should be {expected_count}"
        )
    size = int(configs.get("max.message.bytes", cluster.max_message_bytes))
    if kind in ("responses", "dead-letters") and size < cluster.max_message_bytes:
        yield (
            f"max.message.bytes={size}, so the largest events may not fit; "
            f"they need {cluster.max_message_bytes}"
        )
    if kind == "policies" and (policy := configs.get("cleanup.policy", "compact")) != "compact":
        yield (
            f"cleanup.policy={policy}, so the policies behind old decisions will be deleted; "
            "it should be compact"
        )
