"""Commits the offsets of finished records, with their metadata."""

import asyncio
import logging
from time import monotonic
from typing import Any

from aiokafka import errors

from scoregate_processor.kafka.assignment import Assignment
from scoregate_processor.kafka.connection import describe_error
from scoregate_schemas.errors import ScoregateError

REQUEST_TIMEOUT_SECONDS = 2
log = logging.getLogger(__name__)


class OffsetCommitter:
    def __init__(self, consumer: Any, commit_label: str) -> None:
        self.last_success_time = float("-inf")
        self.is_failing = False
        self._consumer = consumer
        self._commit_label = commit_label
        self._lock = asyncio.Lock()  # An older offset must not overwrite a newer one.

    async def commit_offsets(
        self, assignment: Assignment, timeout_seconds: float = REQUEST_TIMEOUT_SECONDS
    ) -> None:
        """Commit what changed. Only a missing ACL raises; after other failures, records repeat."""
        try:
            async with asyncio.timeout(timeout_seconds), self._lock:
                if commits := self._build_commits(assignment):
                    # After a timeout it is unknown which commit Kafka holds.
                    for topic_partition in commits:
                        assignment.last_commits.pop(topic_partition, None)
                    await self._consumer.commit(commits)
                    assignment.last_commits |= commits
                    self.last_success_time, self.is_failing = monotonic(), False
        except (
            errors.TopicAuthorizationFailedError,
            errors.GroupAuthorizationFailedError,
        ) as error:
            raise ScoregateError(f"cannot commit offsets: {describe_error(error)}") from None
        except (TimeoutError, errors.KafkaError) as error:
            self.is_failing = True
            cause = describe_error(error)
            log.warning("a commit failed; records may repeat", extra={"cause": cause})

    def _build_commits(self, assignment: Assignment) -> dict[Any, tuple[int, str]]:
        commits = {}
        for topic_partition, ledger in assignment.ledgers.items():
            if (offset := ledger.committable_offset) is None:
                continue
            metadata = self._commit_label
            if tracker := assignment.attempt_trackers.get(topic_partition):
                counts = tracker.get_counts(offset, is_releasing=assignment.is_released)
                metadata = f"{counts.format_metadata()} {metadata}".strip()
            if (offset, metadata) != assignment.last_commits.get(topic_partition):
                commits[topic_partition] = offset, metadata
        return commits
