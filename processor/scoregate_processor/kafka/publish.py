"""Publishes a file's events to the responses topic."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.producer import ProduceError, open_producer
from scoregate_processor.runtime.loop import run_in_daemon_thread
from scoregate_processor.runtime.progress import show_progress
from scoregate_schemas.errors import InputError, ScoregateError
from scoregate_schemas.event import redact_events
from scoregate_schemas.jsonl import NumberedLine

_MAX_PENDING_BYTES = 16 * 2**20
_DELIVERY_TIMEOUT_SECONDS = 15


@dataclass
class PublishResult:
    published_count: int = 0
    invalid_count: int = 0


async def publish_events(
    cluster: Cluster, batches: Iterator[list[NumberedLine]], report_error: Callable[[str], None]
) -> PublishResult:
    """Publish each valid line without its credentials, and pass the others to `report_error`.

    A line without credentials keeps its exact bytes, and therefore its `decision_id`.
    """
    await ensure_topics(cluster, "responses")
    topic, result = cluster.get_topic("responses"), PublishResult()
    errors_by_line: dict[int, ProduceError] = {}
    async with open_producer(
        cluster, "responses", delivery_timeout_seconds=_DELIVERY_TIMEOUT_SECONDS
    ) as producer:
        with show_progress("Publishing") as advance_progress:
            while (
                not errors_by_line
                and (lines := await run_in_daemon_thread(lambda: next(batches, None))) is not None
            ):
                events = redact_events(line for _, line in lines)
                for (line_number, _), event in zip(lines, events, strict=True):
                    if isinstance(event, InputError):
                        report_error(f"line {line_number}: {event}")
                        result.invalid_count += 1
                        continue
                    event_id, value = event
                    key = event_id.encode()
                    partition = producer.select_partition(topic, key)
                    on_failure = partial(errors_by_line.__setitem__, line_number)
                    producer.enqueue_record(topic, partition, key, value, on_failure=on_failure)
                    result.published_count += 1
                advance_progress(len(lines))
                await producer.flush_records(_MAX_PENDING_BYTES)
            await producer.flush_records()
    if errors_by_line:
        line_number = min(errors_by_line)
        raise ScoregateError(
            f"line {line_number}: {errors_by_line[line_number]}. The lines before it are "
            "published; sending an event twice is harmless."
        )
    return result
