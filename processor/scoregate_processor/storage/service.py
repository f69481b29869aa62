"""One sink process: its Kafka clients, its store and its probes."""

import asyncio
import logging
import socket
from contextlib import suppress
from functools import partial

from scoregate_processor.kafka.admin import ensure_topics, fetch_committed_offsets
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.connection import open_consumer
from scoregate_processor.kafka.group_consumer import GroupConsumer
from scoregate_processor.kafka.producer import BatchProducer, open_producer
from scoregate_processor.runtime.http import serve_monitoring
from scoregate_processor.runtime.loop import cancel_startup_on_stop, wait_with_timeout
from scoregate_processor.runtime.task_group import open_task_group
from scoregate_processor.storage.batcher import RecordBatcher
from scoregate_processor.storage.record_store import RecordStore
from scoregate_processor.storage.watermarks import WatermarkTracker
from scoregate_processor.storage.writer import StoreWriter
from scoregate_schemas.codec import get_utc_now
from scoregate_schemas.errors import ScoregateError

_SAMPLE_INTERVAL_SECONDS = 0.5
_FINAL_WATERMARK_TIMEOUT_SECONDS = 2

log = logging.getLogger(__name__)


class SinkService:
    def __init__(self, cluster: Cluster, store: RecordStore, group_id: str | None = None) -> None:
        self._cluster = cluster
        self._store = store
        self._group_id = group_id
        self._writer = StoreWriter(store)
        self._consumer: GroupConsumer | None = None
        self._producer: BatchProducer | None = None
        self._trackers = {
            kind: WatermarkTracker(cluster.get_topic(kind), kind) for kind in store.converters
        }

    async def store_records(
        self, stop_event: asyncio.Event, metrics_socket: socket.socket | None = None
    ) -> None:
        """Run until `stop_event` is set. If a task fails, raise its error and commit no more."""
        cluster, store = self._cluster, self._store
        async with (
            serve_monitoring(metrics_socket, self._get_readiness_error, self._get_liveness_error),
            open_task_group() as task_group,
            cancel_startup_on_stop(stop_event) as end_startup,
        ):
            # The schema comes first, so that a sink that cannot write takes no partitions.
            default_group = await self._writer.open_store()
            group_id = self._group_id or f"{cluster.topic_prefix}.{default_group}"
            log.info("storing decisions", extra={store.settings.noun: store.name})
            await ensure_topics(cluster, *store.converters, "dead-letters")
            async with open_producer(cluster, "dead-letters", task_group=task_group) as producer:
                end_startup()
                self._producer, self._consumer = producer, self._create_consumer(group_id)
                trackers = self._trackers.values()
                batcher = RecordBatcher(cluster, producer, store, self._writer, trackers)
                async with task_group.run_tasks(
                    batcher.flush_periodically(),
                    self._sample_offsets(self._consumer),
                    store.maintain_tables(self._consumer.owns_first_partition),
                ):
                    await self._consumer.consume_records(
                        batcher, stop_event, task_group, on_drain=batcher.request_flush
                    )
            if not self._writer.outage_cause:
                await wait_with_timeout(
                    _FINAL_WATERMARK_TIMEOUT_SECONDS, self._store_final_watermarks(group_id)
                )
        store.close()
        log.info("stopped")

    def _create_consumer(self, group_id: str) -> GroupConsumer:
        settings = self._store.settings
        return GroupConsumer(
            self._cluster,
            group_id,
            [*self._store.converters],
            settings.limits,
            settings.commit_label,
            partial(open_consumer, client_id=settings.client_id),
        )

    async def _sample_offsets(self, consumer: GroupConsumer) -> None:
        while True:
            sampled_at = get_utc_now()
            group_offsets = await consumer.fetch_group_offsets()
            for tracker in self._trackers.values():
                offsets = {
                    partition: partition_offsets
                    for (topic, partition), partition_offsets in group_offsets.items()
                    if topic == tracker.watermark.topic
                }
                if offsets:
                    tracker.add_sample(sampled_at, {key: offsets[key].end for key in offsets})
                    tracker.advance_watermark({key: offsets[key].committed for key in offsets})
            await asyncio.sleep(_SAMPLE_INTERVAL_SECONDS)

    async def _store_final_watermarks(self, group_id: str) -> None:
        """Account for the last commit, which follows the last sample."""
        with suppress(ScoregateError):  # a watermark that stays behind is safe
            for kind, tracker in self._trackers.items():
                if tracker.has_pending_samples:
                    committed = await fetch_committed_offsets(self._cluster, group_id, kind)
                    tracker.advance_watermark(committed)
            await self._writer.write_batch({}, [t.watermark for t in self._trackers.values()])

    def _get_readiness_error(self) -> str | None:
        if not (self._consumer and self._producer):
            return self._writer.outage_cause or "not in the consumer group"
        consumer_error = self._consumer.get_readiness_error()
        return self._writer.outage_cause or consumer_error or self._producer.retry_cause

    def _get_liveness_error(self) -> str | None:
        """An outage of the store does not count, because a restart would not end it."""
        return self._consumer.get_liveness_error() if self._consumer else None
