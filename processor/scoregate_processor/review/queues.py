"""Selects the next decision to review."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.event_fetcher import fetch_events, open_event_reader
from scoregate_processor.audit.search import Cursor, DecisionFilter
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.topic_reader import TopicNotFoundError
from scoregate_processor.report.outcomes import is_comparable
from scoregate_processor.review.selection import Selection
from scoregate_processor.review.windows import sample_window, search_window
from scoregate_processor.storage.records import (
    convert_from_microseconds,
    convert_to_microseconds,
    parse_stored_decision,
)
from scoregate_schemas import Decision
from scoregate_schemas.codec import get_utc_now
from scoregate_schemas.decision import UNKNOWN_POLICY

_CANDIDATE_COUNT = 100
_MAX_CLOCK_SKEW = timedelta(minutes=1)


class QueuePosition(NamedTuple):
    """With neither field, the queue is empty."""

    decision: Decision | None
    next_cursor: Cursor | None  # where to continue, if this window had no decision


async def find_next_decision(
    database: Database, cluster: Cluster, selection: Selection
) -> QueuePosition:
    async def fetch_candidates(
        decision_filter: DecisionFilter,
    ) -> tuple[list[Decision], Cursor | None]:
        search = sample_window if selection.is_sample else search_window
        rows, next_cursor = await asyncio.to_thread(
            search, database, decision_filter, selection.cursor, _CANDIDATE_COUNT
        )
        return [parse_stored_decision(row.body) for row in rows], next_cursor

    candidates, next_cursor = await fetch_candidates(decision_filter := selection.build_filter())
    if not (candidates and selection.queue):
        return QueuePosition(next(iter(candidates), None), next_cursor)
    if decision := await _find_reviewable(cluster, candidates):
        return QueuePosition(decision, next_cursor)
    # The database keeps decisions for longer than Kafka keeps their events, so skip the older ones.
    since = await _fetch_retention_start(cluster, candidates)
    since = max(since, decision_filter.since or since)
    candidates, next_cursor = await fetch_candidates(replace(decision_filter, since=since))
    return QueuePosition(await _find_reviewable(cluster, candidates), next_cursor)


async def _find_reviewable(cluster: Cluster, candidates: list[Decision]) -> Decision | None:
    """Return the first whose outcome came from its policy, and whose event Kafka holds."""
    decisions = [
        decision
        for decision in candidates
        if is_comparable(vars(decision)) and decision.reason_code != UNKNOWN_POLICY
    ]
    for batch in (decisions[:1], decisions[1:]):  # usually the first is readable
        readable_ids = {
            decision.decision_id
            async for decision, event in fetch_events(cluster, batch)
            if isinstance(event, bytes)
        }
        if readable_ids:
            return next(decision for decision in batch if decision.decision_id in readable_ids)
    return None


async def _fetch_retention_start(cluster: Cluster, decisions: list[Decision]) -> datetime:
    """Return a time before which no decision has its event in the topics that are in use."""
    times_us = [convert_to_microseconds(get_utc_now())]
    topics = {decision.source.topic for decision in decisions if decision.source}
    for topic in topics | {cluster.get_topic("responses")}:
        with suppress(TopicNotFoundError):
            async with open_event_reader(cluster, topic) as reader:
                records = (await reader.fetch_oldest_records()).values()
            times_us += [record.timestamp_ms * 1000 for record in records]
    return convert_from_microseconds(min(times_us)) - _MAX_CLOCK_SKEW
