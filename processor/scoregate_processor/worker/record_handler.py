"""Publishes the result for each record: a decision, a dead letter, or both."""

import asyncio
import logging
import time
from functools import partial

from scoregate_processor.kafka.config import Cluster, is_prefix_topic
from scoregate_processor.kafka.dead_letters import publish_dead_letter
from scoregate_processor.kafka.handler import RecordBatch
from scoregate_processor.kafka.producer import BatchProducer, SuccessCallback
from scoregate_processor.kafka.record import (
    REPLY_PARTITION_HEADER,
    TRACEPARENT_HEADER,
    KafkaRecord,
    format_record_position,
)
from scoregate_processor.runtime.tracing import get_tracer
from scoregate_processor.worker.event_scorer import ScoringResult
from scoregate_processor.worker.metrics import (
    count_prefix_decision,
    count_skipped_event,
    record_decision_metrics,
)
from scoregate_processor.worker.scoring_dispatcher import ScoringDispatcher
from scoregate_processor.worker.served_policies import ServedPolicies
from scoregate_processor.worker.spans import trace_decision
from scoregate_schemas.codec import Body, encode_json

_MAX_PARTITION_DIGITS = 9
_MAX_TRACEPARENT_BYTES = 256
log = logging.getLogger(__name__)


class RecordHandler:
    """The worker's `Handler` and `PoisonHandler` for a `GroupConsumer`."""

    def __init__(
        self,
        cluster: Cluster,
        group_id: str,
        producer: BatchProducer,
        dispatcher: ScoringDispatcher,
        is_shadow: bool = False,
    ) -> None:
        self._group_id = group_id
        self._producer = producer
        self._decisions_topic = cluster.get_topic("replays" if is_shadow else "decisions")
        self._prefix_decisions_topic = cluster.get_topic("prefix-decisions")
        self._dead_letters_topic = cluster.get_topic("dead-letters")
        self._is_shadow = is_shadow
        # A shadow's span in the caller's trace would look like the decision.
        self._tracer = None if is_shadow else get_tracer("scoregate-worker")
        # The last one is active. Earlier ones are finishing events under their old policy.
        self._dispatchers = [dispatcher]

    def handle_records(self, batch: RecordBatch) -> None:
        publish_result = self._publish_result
        self._dispatchers[-1].dispatch_records(
            [(record, partial(publish_result, record, on_done)) for record, on_done in batch]
        )

    def handle_poison_record(self, record: KafkaRecord, on_done: SuccessCallback) -> None:
        on_result = partial(self._publish_result, record, on_done)
        self._dispatchers[-1].dispatch_poison_record(record, on_result)

    async def wait_until_processed(self) -> None:
        for dispatcher in self._dispatchers.copy():
            await dispatcher.wait_until_idle()

    def abandon_records(self) -> None:
        """Queued writes are dropped too, or each rebalance would add to a stuck topic's queue."""
        for dispatcher in self._dispatchers:
            dispatcher.cancel_tasks()
        self._producer.abandon_records(
            self._decisions_topic, self._prefix_decisions_topic, self._dead_letters_topic
        )

    async def replace_policies(self, policies: ServedPolicies) -> None:
        """New records get `policies`. Returns once the previous dispatcher has finished its own."""
        previous_dispatcher = self._dispatchers[-1]
        self._dispatchers.append(previous_dispatcher.create_successor(policies))
        await previous_dispatcher.wait_until_idle()
        self._dispatchers.remove(previous_dispatcher)
        await previous_dispatcher.aclose(self._dispatchers)

    async def aclose(self) -> None:
        await asyncio.gather(*(dispatcher.aclose() for dispatcher in self._dispatchers))

    def _publish_result(
        self, record: KafkaRecord, on_done: SuccessCallback, result: ScoringResult
    ) -> None:
        """The decision goes first, as a gateway may be waiting. The offset waits for both."""
        decision, cause = result.decision, result.dead_letter_cause
        if result.stack:
            fields = {"source": format_record_position(record), "stack": result.stack}
            log.error("scoring raised an exception", extra=fields)
        if is_prefix_topic(record.topic):
            self._publish_prefix_decision(record, decision, on_done)
            return
        if cause is not None and not self._is_shadow:
            topic = self._dead_letters_topic
            on_done = partial(publish_dead_letter, self._producer, topic, record, cause, on_done)
        if decision is None:
            if cause is None:
                count_skipped_event()
            on_done()
            return
        self._publish_decision(self._decisions_topic, record, decision, on_done)
        record_decision_metrics(decision, time.time() - record.timestamp / 1000)
        if self._tracer:
            trace_decision(self._tracer, self._group_id, record, decision)

    def _publish_prefix_decision(
        self, record: KafkaRecord, decision: Body | None, on_done: SuccessCallback
    ) -> None:
        """The whole answer follows as an event, so a prefix needs no details or dead letter."""
        if decision is None:
            on_done()
            return
        decision |= {"partial": True, "metadata": {}, "details": {}}
        self._publish_decision(self._prefix_decisions_topic, record, decision, on_done)
        count_prefix_decision(decision)

    def _publish_decision(
        self, topic: str, record: KafkaRecord, decision: Body, on_success: SuccessCallback
    ) -> None:
        partition, headers = None, []
        for name, value in record.headers:
            if not value:
                continue
            if name == REPLY_PARTITION_HEADER:
                if value.isdigit() and len(value) <= _MAX_PARTITION_DIGITS:
                    partition = int(value)
            elif name == TRACEPARENT_HEADER and len(value) <= _MAX_TRACEPARENT_BYTES:
                headers = [(name, value)]
        if partition is None:
            partition = record.partition % self._producer.get_partition_count(topic)
        key, encoded = decision["event_id"].encode(), encode_json(decision)
        self._producer.enqueue_record(topic, partition, key, encoded, headers, on_success)
