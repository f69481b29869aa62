"""The interface between the loop of a sink and the store that it fills."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from prometheus_client import Counter, Gauge, Histogram

from scoregate_processor.kafka.assignment import InFlightLimits
from scoregate_processor.kafka.config import TopicKind
from scoregate_processor.kafka.record import KafkaRecord
from scoregate_processor.storage.watermarks import Watermark

type RowsByKind = dict[TopicKind, list[Any]]


class SinkMetrics:
    def __init__(self, prefix: str, up_name: str) -> None:
        table = ["table"]
        self._stored = Counter(f"{prefix}_stored", "Rows added.", table)
        self._duplicates = Counter(f"{prefix}_duplicates", "Records already stored.", table)
        self._erased = Counter(f"{prefix}_erased", "Records that an erasure covers.", table)
        self.failures = Counter(f"{prefix}_write_failures", "Writes that failed and are retried.")
        self.up = Gauge(f"{prefix}_{up_name}", "1 if the last write succeeded.")
        self.write_seconds = Histogram(f"{prefix}_write_seconds", "The time to store one batch.")

    def count_rows(self, table: str, stored: int, duplicate: int, erased: int) -> None:
        self._stored.labels(table).inc(stored)
        self._duplicates.labels(table).inc(duplicate)
        self._erased.labels(table).inc(erased)


@dataclass(frozen=True)
class SinkSettings:
    noun: str  # what logs call the store
    metrics: SinkMetrics
    limits: InFlightLimits  # a batch is half of them, so that one fills while another is written
    flush_interval_seconds: float
    probe_interval_seconds: float  # between the empty writes that store watermarks
    slow_write_seconds: float  # a longer write counts as an outage
    commit_label: str = ""
    client_id: str = "scoregate"


class RecordStore(Protocol):
    """`open` and `store_rows` run in a thread, and are repeated after `TransientStoreError`."""

    name: str
    settings: SinkSettings
    # A converter raises `InputError` for an invalid record.
    converters: Mapping[TopicKind, Callable[[KafkaRecord], Any]]

    def open(self) -> str:
        """Create or migrate the tables. Return the default group's name after the topic prefix."""

    def store_rows(self, rows: RowsByKind, watermarks: Sequence[Watermark]) -> None:
        """Return once `rows` are durable. It may remove from `rows` the kinds that are."""

    async def maintain_tables(self, is_leader: Callable[[TopicKind], bool]) -> None:
        """Run until cancelled, or return. One sink of the group is the leader for a topic."""

    def close(self) -> None: ...
