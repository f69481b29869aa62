"""The audit database as the store of a sink."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain

from sqlalchemy import Table

from scoregate_processor.audit import rows
from scoregate_processor.audit.database import Database
from scoregate_processor.audit.store import store_batch
from scoregate_processor.kafka.assignment import InFlightLimits
from scoregate_processor.kafka.config import TopicKind
from scoregate_processor.kafka.record import KafkaRecord
from scoregate_processor.storage.record_store import RowsByKind, SinkMetrics, SinkSettings
from scoregate_processor.storage.watermarks import Watermark

type TableRow = tuple[Table, rows.Row]

CONVERTERS: dict[TopicKind, Callable[[bytes], TableRow]] = {
    "decisions": rows.convert_decision,
    "replays": rows.convert_replayed_decision,
    "receipts": rows.convert_receipt,
    "policies": rows.convert_policy,
}
METRICS = SinkMetrics("scoregate_audit", "database_up")


class DatabaseStore:
    settings = SinkSettings(
        "database",
        METRICS,
        # The rows of one batch share index pages, so a large batch costs much less per row.
        InFlightLimits(32_768, 64 * 2**20, max_poll_records=512),
        flush_interval_seconds=0.5,
        probe_interval_seconds=0.5,
        slow_write_seconds=10,
    )

    def __init__(self, url: str) -> None:
        self._database = Database(url)
        self.name = self._database.name
        self.converters: Mapping[TopicKind, Callable[[KafkaRecord], TableRow]] = {
            kind: _apply_to_value(convert) for kind, convert in CONVERTERS.items()
        }

    def open(self) -> str:
        store_batch(self._database, {})
        return "audit"

    def store_rows(self, rows: RowsByKind, watermarks: Sequence[Watermark]) -> None:
        batch = defaultdict(list)
        for table, row in chain.from_iterable(rows.values()):
            batch[table].append(row)
        for table, counts in store_batch(self._database, batch, watermarks).items():
            METRICS.count_rows(table.name, *counts)

    async def maintain_tables(self, is_leader: Callable[[TopicKind], bool]) -> None:
        """The database maintains its own."""

    def close(self) -> None:
        self._database.close()


def _apply_to_value(convert: Callable[[bytes], TableRow]) -> Callable[[KafkaRecord], TableRow]:
    return lambda record: convert(record.value or b"")
