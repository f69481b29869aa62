"""Fetches the events of stored decisions from Kafka."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from itertools import chain

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.label_store import fetch_copied_event
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.topic_reader import (
    RANDOM_ACCESS_SETTINGS,
    TopicNotFoundError,
    TopicReader,
    open_topic_reader,
)
from scoregate_schemas import Decision
from scoregate_schemas.decision import compute_decision_id
from scoregate_schemas.errors import ScoregateError

type _DecisionsByOffset = dict[int, list[Decision]]


class MissingEventError(ScoregateError):
    """Kafka responded, but it does not hold the event. Equal causes have equal messages."""


_NO_SOURCE = "the decision has no Kafka source: it was made from a file"
_EXPIRED = "Kafka's retention has removed the event"
_REPLACED = (
    "Kafka does not hold the event that was decided at its offset: "
    "the topic was recreated, or this is another cluster"
)


def open_event_reader(cluster: Cluster, topic: str) -> AbstractAsyncContextManager[TopicReader]:
    return open_topic_reader(
        replace(cluster, responses_topic=topic), "responses", **RANDOM_ACCESS_SETTINGS
    )


async def load_event(database: Database, cluster: Cluster, decision: Decision) -> bytes:
    """Return the copy in the database if the decision has a label, or else the event in Kafka.

    Raise `MissingEventError`, or another `ScoregateError` if Kafka cannot be read.
    """
    if copy := await asyncio.to_thread(fetch_copied_event, database, decision.decision_id):
        return copy
    return await fetch_event(cluster, decision)


async def fetch_event(cluster: Cluster, decision: Decision) -> bytes:
    [(_, event)] = [pair async for pair in fetch_events(cluster, [decision])]
    if isinstance(event, MissingEventError):
        raise event
    return event


async def fetch_events(
    cluster: Cluster, decisions: Iterable[Decision]
) -> AsyncIterator[tuple[Decision, bytes | MissingEventError]]:
    """Yield each decision once, in any order. Raise `ScoregateError` if Kafka cannot be read."""
    topics: dict[str, dict[int, _DecisionsByOffset]] = defaultdict(lambda: defaultdict(dict))
    for decision in decisions:
        if source := decision.source:
            topics[source.topic][source.partition].setdefault(source.offset, []).append(decision)
        else:
            yield decision, MissingEventError(_NO_SOURCE)
    for topic, partitions in topics.items():
        try:
            async with open_event_reader(cluster, topic) as reader:
                async for result in _read_partitions(reader, partitions):
                    yield result
        except TopicNotFoundError as error:
            missing_error = MissingEventError(str(error))
            for unread in partitions.values():
                for decision in chain.from_iterable(unread.values()):
                    yield decision, missing_error


async def _read_partitions(
    reader: TopicReader, partitions: dict[int, _DecisionsByOffset]
) -> AsyncIterator[tuple[Decision, bytes | MissingEventError]]:
    end_offsets = await reader.fetch_end_offsets()
    start_offsets = await reader.fetch_start_offsets()
    for partition, unread in partitions.items():
        retained = range(start_offsets.get(partition, 0), end_offsets.get(partition, 0))
        offsets = [offset for offset in unread if offset in retained]
        async for record in reader.read_offsets(partition, offsets):
            for decision in unread.pop(record.offset):
                yield decision, _verify_event(decision, record.value or b"")
        for offset, missing in unread.items():
            error = MissingEventError(_EXPIRED if offset < retained.start else _REPLACED)
            for decision in missing:
                yield decision, error


def _verify_event(decision: Decision, event: bytes) -> bytes | MissingEventError:
    is_match = compute_decision_id(event, decision.replay_id) == decision.decision_id
    return event if is_match else MissingEventError(_REPLACED)
