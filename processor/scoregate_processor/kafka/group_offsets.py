"""Reads the consumer groups of the responses topic, and labels one group's committed offsets."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import Any, NamedTuple, Self

from aiokafka import TopicPartition, errors

from scoregate_processor.kafka.config import Cluster, TopicKind
from scoregate_processor.kafka.connection import describe_error, open_admin_client, open_consumer
from scoregate_schemas.errors import ScoregateError

_RETRY_TIMEOUT_SECONDS = 30
_RETRY_SECONDS = 0.1
_CONCURRENT_GROUP_COUNT = 50
_DESCRIBE_DENIED = errors.GroupAuthorizationFailedError


class OffsetCommit(NamedTuple):
    offset: int  # -1 for none: Kafka stores the metadata, and consumers see no commit
    metadata: str  # labels, which are `key=value` words separated by spaces


@dataclass(frozen=True)
class GroupState:
    group_id: str
    commits: Mapping[int, OffsetCommit]  # by partition of the responses topic
    client_ids: frozenset[str] = field(default_factory=frozenset)  # of its live members

    @property
    def progress(self) -> int:
        """The sum of the committed offsets."""
        return sum(max(0, commit.offset) for commit in self.commits.values())

    def get_labels(self, key: str) -> set[str]:
        words = (word for commit in self.commits.values() for word in commit.metadata.split())
        return {word.removeprefix(f"{key}=") for word in words if word.startswith(f"{key}=")}

    def with_label(self, key: str, value: str | None) -> Self:
        """Set the label on every partition, or with None remove it."""

        def replace_metadata(commit: OffsetCommit) -> OffsetCommit:
            words = [word for word in commit.metadata.split() if not word.startswith(f"{key}=")]
            return commit._replace(
                metadata=" ".join([*words, f"{key}={value}"] if value else words)
            )

        return replace(
            self, commits={p: replace_metadata(commit) for p, commit in self.commits.items()}
        )

    def with_offsets_of(self, other: GroupState) -> Self:
        """Advance each partition to the offset of `other`, where that is higher."""
        advanced = {
            partition: OffsetCommit(commit.offset, "")
            for partition, commit in other.commits.items()
            if commit.offset > self.commits[partition].offset
        }
        return replace(self, commits={**self.commits, **advanced})


@asynccontextmanager
async def open_group_directory(cluster: Cluster, group_id: str) -> AsyncIterator[GroupDirectory]:
    """The topics must exist. The consumer only commits: it joins no group and fetches nothing."""
    async with (
        open_admin_client(cluster) as admin,
        open_consumer(cluster, None, group_id=group_id, auto_offset_reset="none") as consumer,
    ):
        yield GroupDirectory(cluster, group_id, admin, consumer)


class GroupDirectory:
    """Every method retries for up to 30 s, and raises `ScoregateError` if Kafka fails it."""

    def __init__(self, cluster: Cluster, group_id: str, admin: Any, consumer: Any) -> None:
        self._cluster = cluster
        self._group_id = group_id
        self._admin = admin
        self._consumer = consumer
        self._partitions: list[TopicPartition] = []

    async def fetch_own_group(self) -> GroupState:
        async def fetch() -> GroupState:
            self._partitions = await self._fetch_partitions("responses")
            return await self._fetch_group(self._group_id)

        return await self._call_with_retries(fetch)

    async def fetch_other_groups(self) -> list[GroupState]:
        """Those that the ACLs let this client describe. Call `fetch_own_group` first."""

        async def fetch() -> list[GroupState]:
            listing = await self._admin.list_consumer_groups()
            group_ids = {name for name, protocol, *_ in listing if protocol in ("consumer", "")}
            groups: list[GroupState] = []
            for batch in batched(
                group_ids - {self._group_id}, _CONCURRENT_GROUP_COUNT, strict=False
            ):
                groups += await asyncio.gather(*map(self._fetch_visible_group, batch))
            return groups

        return await self._call_with_retries(fetch)

    async def is_hidden(self, group_id: str) -> bool:
        async def probe() -> bool:
            try:
                await self._admin.find_coordinator(group_id)
            except _DESCRIBE_DENIED:
                return True
            return False

        return await self._call_with_retries(probe)

    async def fetch_end_offsets(self, kind: TopicKind) -> dict[int, int]:
        async def fetch() -> dict[int, int]:
            end_offsets = await self._consumer.end_offsets(await self._fetch_partitions(kind))
            return {key.partition: offset for key, offset in end_offsets.items()}

        return await self._call_with_retries(fetch)

    async def commit_offsets(self, group: GroupState) -> None:
        """Does nothing while the group has members, as Kafka then accepts only their commits."""

        async def commit() -> None:
            self._consumer.assign(self._partitions)
            self._consumer.pause(*self._partitions)
            with suppress(errors.CommitFailedError):
                await self._consumer.commit(
                    {p: group.commits[p.partition] for p in self._partitions}
                )

        await self._call_with_retries(commit)

    async def _fetch_partitions(self, kind: TopicKind) -> list[TopicPartition]:
        topic = self._cluster.get_topic(kind)
        [description] = await self._admin.describe_topics([topic])
        if description["error_code"]:
            raise errors.for_code(description["error_code"])(topic)
        return [TopicPartition(topic, entry["partition"]) for entry in description["partitions"]]

    async def _fetch_visible_group(self, group_id: str) -> GroupState:
        try:
            return await self._fetch_group(group_id)
        except _DESCRIBE_DENIED:  # a cluster-wide Describe ACL lists groups that it cannot read
            return GroupState(group_id, {})

    async def _fetch_group(self, group_id: str) -> GroupState:
        try:
            coordinator = await self._admin.find_coordinator(group_id)
        except _DESCRIBE_DENIED:
            raise _DESCRIBE_DENIED(group_id) from None
        offsets = await self._admin.list_consumer_group_offsets(
            group_id, coordinator, self._partitions
        )
        if len(offsets) < len(self._partitions):  # aiokafka ignores a response's top-level error
            raise errors.GroupLoadInProgressError(group_id)
        commits = {
            topic_partition.partition: OffsetCommit(commit.offset, commit.metadata or "")
            for topic_partition, commit in offsets.items()
        }
        has_commits = any(commit != (-1, "") for commit in commits.values())
        client_ids = await self._fetch_client_ids(group_id, coordinator, has_commits)
        return GroupState(group_id, commits, client_ids)

    async def _fetch_client_ids(
        self, group_id: str, coordinator: int, has_commits: bool
    ) -> frozenset[str]:
        """Return the client ids of the members that subscribe to the responses topic.

        Kafka omits the subscriptions during a rebalance. Then only `has_commits` on that topic
        distinguishes its consumers from an audit sink or another installation's workers.
        """
        [response] = await self._admin.describe_consumer_groups([group_id], coordinator)
        topic = self._cluster.get_topic("responses").encode()
        encoded_topic = len(topic).to_bytes(2) + topic  # as it appears in a subscription
        return frozenset(
            member["client_id"]
            for group in response.to_object()["groups"]
            for member in group["members"]
            if encoded_topic in member["member_metadata"]
            or (has_commits and not member["member_metadata"])
        )

    async def _call_with_retries[T](self, call: Callable[[], Awaitable[T]]) -> T:
        last_error: Exception = TimeoutError()
        with suppress(TimeoutError):
            async with asyncio.timeout(_RETRY_TIMEOUT_SECONDS):
                while True:
                    try:
                        return await call()
                    except errors.KafkaError as error:
                        last_error = error
                        if not error.retriable:
                            break
                    await asyncio.sleep(_RETRY_SECONDS)
        raise ScoregateError(f"cannot read or commit consumer groups: {describe_error(last_error)}")
