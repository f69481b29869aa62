"""Moves an unusable record to the dead-letter topic, so that its partition can advance."""

import logging

from prometheus_client import Counter

from scoregate_processor.kafka.producer import BatchProducer, RecordTooLargeError, SuccessCallback
from scoregate_processor.kafka.record import KafkaRecord, format_record_position
from scoregate_schemas import DeadLetter

DEAD_LETTERS = Counter("scoregate_dead_letters", "Records written to the dead-letter topic.")
log = logging.getLogger(__name__)


def publish_dead_letter(
    producer: BatchProducer, topic: str, record: KafkaRecord, cause: str, on_done: SuccessCallback
) -> None:
    """Write `record` to `topic`, or its hash if it is too large. Call `on_done` once durable."""
    source = format_record_position(record)
    dead_letter = DeadLetter(key=record.key, value=record.value, source=source, cause=cause)
    partition = record.partition % producer.get_partition_count(topic)

    def record_success() -> None:
        DEAD_LETTERS.inc()
        log.warning("dead letter", extra={"source": source, "cause": cause})
        on_done()

    def publish_hash(error: Exception) -> None:
        if isinstance(error, RecordTooLargeError):
            hashed = dead_letter.replace_value_with_hash()
            producer.enqueue_record(
                topic, partition, hashed.key, None, hashed.build_headers(), record_success
            )

    key, value, headers = dead_letter.key, dead_letter.value, dead_letter.build_headers()
    producer.enqueue_record(topic, partition, key, value, headers, record_success, publish_hash)
