"""Restarts a partition at its oldest record, and reports the records that this skips."""

import logging
from contextlib import suppress
from typing import Any

from aiokafka import errors

from scoregate_processor.kafka.assignment import Assignment
from scoregate_processor.kafka.config import is_prefix_topic
from scoregate_processor.kafka.ledger import Ledger
from scoregate_processor.kafka.metrics import LOST_RECORDS

log = logging.getLogger(__name__)


async def reset_offsets(consumer: Any, group_id: str, assignment: Assignment, error: Any) -> None:
    """Handle a poll's `NoOffsetForPartitionError` or `OffsetOutOfRangeError`."""
    # If a rebalance or an outage interrupts this, the next poll raises the same error again.
    with suppress(errors.KafkaError, KeyError):
        invalid_offsets: dict[Any, int | None]
        if isinstance(error, errors.OffsetOutOfRangeError):
            invalid_offsets = error.args[0]
        else:
            unread = [key for key, ledger in assignment.ledgers.items() if ledger.position is None]
            commits = await consumer.fetch_commits(unread)
            invalid_offsets = dict.fromkeys([error.args[0], *(set(unread) - set(commits))])
        start_offsets = await consumer.beginning_offsets(list(invalid_offsets))
        if not assignment.is_active:
            return
        for topic_partition, start_offset in start_offsets.items():
            consumer.seek(topic_partition, start_offset)
            offset = invalid_offsets[topic_partition]
            if not is_prefix_topic(topic_partition.topic):  # an old prefix is of no use
                _report_reset(group_id, topic_partition, offset, start_offset)
            if offset is not None and offset >= start_offset:
                assignment.ledgers[topic_partition] = Ledger()


def _report_reset(
    group_id: str, topic_partition: Any, offset: int | None, start_offset: int
) -> None:
    fields = {"topic": topic_partition.topic, "partition": topic_partition.partition}
    if offset is None:
        if start_offset > 0:
            log.warning(
                "the group has no committed offset and retention has removed records; "
                "if its offsets expired, some of them may never have been read",
                extra=fields | {"group": group_id, "start_offset": start_offset},
            )
    elif offset < start_offset:
        lost_count = start_offset - offset
        LOST_RECORDS.labels(group_id, topic_partition.topic).inc(lost_count)
        fields |= {"offset": offset, "lost": lost_count}
        log.error("retention removed unread records", extra=fields)
    else:
        fields |= {"offset": offset}
        log.error("the log ends before the group's offset; reading it again", extra=fields)
