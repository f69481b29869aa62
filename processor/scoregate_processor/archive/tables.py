"""The archive's tables. A change that old rows cannot satisfy needs a new `SCHEMA_VERSION`."""

from typing import NamedTuple

import pyarrow as pa
from deltalake import ColumnProperties, WriterProperties

from scoregate_schemas.metric_definitions import AGGREGATE, QUALITY_METRICS

SCHEMA_VERSION = "1"
SCORE_COLUMNS = tuple(metric.name for metric in (AGGREGATE, *QUALITY_METRICS))
# Of the rows that have one `decision_id`, the first in this order is the decision.
LOG_ORDER = "log_time, kafka_partition, kafka_offset"

TIME = pa.timestamp("us", "UTC")
_TEXT, _INTEGER, _FLAG = pa.string(), pa.int64(), pa.bool_()
_TEXT_LIST = pa.list_(_TEXT)

# The first columns of both decisions and events. An erasure needs only these.
_EVENT_COLUMNS = {
    "decision_id": _TEXT,
    "event_id": _TEXT,  # null for a record that is not an event
    "event_time": TIME,  # `created_at`, or without it the table's `date_source`
    "created_at": TIME,
    "metadata": pa.map_(_TEXT, _TEXT),  # each dotted path with its segment value
    "metadata_lists": pa.map_(_TEXT, _TEXT_LIST),  # the paths that have several values
}
# Each is the decision's field of that name.
COPIED_DECISION_COLUMNS = {
    **dict.fromkeys(("outcome", "action", "reason_code", "response_id", "response_model"), _TEXT),
    **dict.fromkeys(("model", "industry", "scorer_version", "retry_of", "replay_id"), _TEXT),
    **dict.fromkeys(("observed", "partial", "degraded"), _FLAG),
}
POSITION_COLUMNS = {
    "kafka_topic": _TEXT,
    "kafka_partition": _INTEGER,
    "kafka_offset": _INTEGER,
    "kafka_timestamp": TIME,
    "log_time": TIME,  # the latest `kafka_timestamp` of the partition so far, so it never decreases
}
# A dictionary of distinct values would only be abandoned, after it has cost time and space.
_UNIQUE_COLUMNS = (
    *("decision_id", "event_id", "response_id"),
    *("details", "body_template", "body", "event"),
)
_SEQUENTIAL_COLUMNS = ("kafka_offset", "source_offset")


class TableSpec(NamedTuple):
    name: str
    record_columns: dict[str, pa.DataType]  # in the order of a row from `rows.py`
    # The column whose date in UTC is the partition column `date`. None if no record is from Kafka.
    date_source: str | None = None
    row_group_size: int = 65_536  # a writer holds one row group in memory
    target_file_bytes: int = 128 * 2**20
    batch_size: int = 8192  # the rows that a scan holds at once

    @property
    def schema(self) -> pa.Schema:
        date_column = {"date": pa.date32()} if self.date_source else {}
        return pa.schema(date_column | self.row_columns)

    @property
    def row_columns(self) -> dict[str, pa.DataType]:
        return self.record_columns | (POSITION_COLUMNS if self.date_source else {})

    @property
    def time_columns(self) -> list[str]:
        return [field.name for field in self.schema if field.type == TIME]

    def build_writer_properties(self) -> WriterProperties:
        unique = ColumnProperties(dictionary_enabled=False, statistics_enabled="NONE")
        sequential = ColumnProperties(dictionary_enabled=False, encoding="DELTA_BINARY_PACKED")
        return WriterProperties(
            compression="ZSTD",
            compression_level=1,
            max_row_group_size=self.row_group_size,
            column_properties=dict.fromkeys(_UNIQUE_COLUMNS, unique)
            | dict.fromkeys([*self.time_columns, *_SEQUENTIAL_COLUMNS], sequential),
        )


DECISIONS = TableSpec(
    "decisions",
    {
        **_EVENT_COLUMNS,
        **COPIED_DECISION_COLUMNS,
        "decided_at": TIME,
        "reasons": _TEXT_LIST,  # the failures that stopped the answer; null for an allow
        "failed_assertions": _TEXT_LIST,  # in any mode; null if there are none
        "policy_name": _TEXT,
        "policy_version": _TEXT,
        "policy_fingerprint": _TEXT,
        "source_partition": _INTEGER,
        "source_offset": _INTEGER,
        "details": _TEXT,
        "body_template": _TEXT,  # see `body_template.py`
        **dict.fromkeys(SCORE_COLUMNS, pa.float64()),  # percentages
    },
    date_source="decided_at",
)
RECEIPTS = TableSpec(
    "receipts",
    {"event_id": _TEXT, "at": TIME, "delivered": _TEXT, "cause": _TEXT, "body": _TEXT},
    date_source="at",
)
POLICIES = TableSpec(
    "policies",
    {"fingerprint": _TEXT, "name": _TEXT, "version": _TEXT, "body": _TEXT},
    date_source="kafka_timestamp",
)
EVENTS = TableSpec(
    "events",
    _EVENT_COLUMNS | {"event": pa.binary()},  # the Kafka record's value
    date_source="kafka_timestamp",
    row_group_size=2048,
    target_file_bytes=64 * 2**20,
    batch_size=64,  # an event can have 8 MiB
)
# Each run of `prune` has a row from its start, and a row from its end.
PRUNES = TableSpec(
    "prunes",
    {
        "run_id": _TEXT,
        **dict.fromkeys(("started_at", "finished_at", "before"), TIME),
        "metadata_keys": _TEXT_LIST,
        "tombstone": _TEXT,  # JSON; see `Tombstone`
        **dict.fromkeys(("decision_count", "receipt_count", "event_count"), _INTEGER),
    },
)
# The hashes of the event ids and decision ids that an erasure has removed.
ERASED_IDS = TableSpec("erased_ids", {"id_hash": _INTEGER})
