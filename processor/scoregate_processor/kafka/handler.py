"""The interfaces through which `GroupConsumer` passes records to a service."""

from collections.abc import Callable, Sequence
from typing import Protocol

from scoregate_processor.kafka.record import KafkaRecord

type DoneCallback = Callable[[], None]
type RecordBatch = Sequence[tuple[KafkaRecord, DoneCallback]]


class Handler(Protocol):
    def handle_records(self, batch: RecordBatch, /) -> None:
        """Start processing the records without blocking. An exception stops the service.

        Call each record's callback, on the event loop, once its effect is durable. A large record
        can arrive after later records of its partition, unless the limits have `keeps_order`.
        """

    def abandon_records(self) -> None:
        """Drop the work and queued writes for unfinished records, which will be redelivered."""


class PoisonHandler(Protocol):
    """Enables the detection of poison records: those whose processing kills the process."""

    async def wait_until_processed(self) -> None:
        """Return once only Kafka writes remain for the records passed to `handle_records`."""

    def handle_poison_record(self, record: KafkaRecord, on_done: DoneCallback, /) -> None:
        """Like `handle_records`, but dispose of `record` without parsing its value."""
