"""Publishes a replay. It writes only to the replays topic and the policies topic."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from pydantic import ValidationError

from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.producer import BatchProducer, ProduceError, open_producer
from scoregate_processor.replay.baseline import read_whole_topic
from scoregate_processor.replay.scoring_job import EncodedDecision
from scoregate_schemas import Decision, PolicyRecord
from scoregate_schemas.codec import encode_json, get_utc_now
from scoregate_schemas.errors import InputError
from scoregate_schemas.replay_status import ReplayPolicyRecord, ReplayStatus

_DELIVERY_TIMEOUT_SECONDS = 30


@asynccontextmanager
async def open_publisher(
    cluster: Cluster, replay_id: str, policies: Sequence[PolicyRecord]
) -> AsyncIterator[ReplayPublisher]:
    """Publish the policies and an unfinished status before any decision refers to them."""
    await ensure_topics(cluster, "replays", "policies")
    async with open_producer(
        cluster, "replays", "policies", delivery_timeout_seconds=_DELIVERY_TIMEOUT_SECONDS
    ) as producer:
        topic = cluster.get_topic("policies")
        await asyncio.gather(
            *(producer.send_record(topic, p.fingerprint.encode(), p.encode()) for p in policies)
        )
        publisher = ReplayPublisher(cluster, producer, replay_id, policies[0])
        await publisher.publish_status(decision_count=None)
        yield publisher


class ReplayPublisher:
    def __init__(
        self, cluster: Cluster, producer: BatchProducer, replay_id: str, policy: PolicyRecord
    ) -> None:
        self._cluster = cluster
        self._producer = producer
        self._replay_id = replay_id
        self._policy = policy

    async def publish_decisions(self, decisions: list[EncodedDecision]) -> None:
        """Return when Kafka has acknowledged all of `decisions`."""
        topic = self._cluster.get_topic("replays")
        results: asyncio.Queue[ProduceError | None] = asyncio.Queue()
        on_success = partial(results.put_nowait, None)
        for key, value in decisions:
            partition = self._producer.select_partition(topic, key)
            self._producer.enqueue_record(
                topic, partition, key, value, on_success=on_success, on_failure=results.put_nowait
            )
        for _ in decisions:
            if error := await results.get():
                raise error

    async def publish_status(self, decision_count: int | None) -> None:
        """A `decision_count` marks the replay as finished, and None as unfinished."""
        status = ReplayStatus(
            replay_id=self._replay_id, at=get_utc_now(), decision_count=decision_count
        )
        record = ReplayPolicyRecord(**self._policy.model_dump(), replay=status)
        key = f"replay:{self._replay_id}".encode()
        await self._producer.send_record(self._cluster.get_topic("policies"), key, record.encode())


async def check_replay_id(cluster: Cluster, replay_id: str, fingerprints: Collection[str]) -> None:
    """Raise `InputError` if `replay_id` was published under another policy.

    The new decisions would get the same ids as the published ones, and audit keeps the first.
    """
    encoded_field = b'"replay_id":' + encode_json(replay_id)
    async for records in read_whole_topic(cluster, "replays"):
        for value in (record.value for record in records if record.value):
            if encoded_field not in value:
                continue
            with suppress(ValidationError):
                decision = Decision.model_validate_json(value)
                fingerprint = decision.policy.fingerprint  # empty if the policy was unknown
                if (
                    decision.replay_id == replay_id
                    and fingerprint
                    and fingerprint not in fingerprints
                ):
                    raise InputError(
                        f"the replay {replay_id} was published under another policy "
                        f"({fingerprint}); choose another --id"
                    )
