"""Reads the first decision of each id, in order of time and in bounded memory.

The engine would hold all rows to sort them, so a histogram of the matching rows divides the range.
Each *chunk* has one search for duplicates and receipts, and each of its *windows* has one sort.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from typing import NamedTuple

from scoregate_processor.archive import body_template
from scoregate_processor.archive.filters import join_conditions, list_time_conditions
from scoregate_processor.archive.snapshot import Snapshot
from scoregate_processor.archive.tables import DECISIONS, LOG_ORDER, RECEIPTS
from scoregate_processor.archive.time_ranges import build_range_condition

BODY_COLUMNS = ", ".join(("body_template", *body_template.COLUMNS))
BODY_BATCH_SIZE = 256  # a sort fails if a few batches exceed its memory limit
# Their values sort in `LOG_ORDER`.
POSITION_COLUMNS = "CAST(log_time AS BIGINT) AS log_time_us, kafka_partition, kafka_offset"

_MAX_CHUNK_ROW_COUNT = 400_000
_MAX_WINDOW_ROW_COUNT = 25_000
_MAX_HISTOGRAM_DATE_COUNT = 8
_MAX_LISTED_BUCKET_COUNT = 1000
_BUCKET_US = 1_000_000
_BUCKET = f"CAST(decided_at AS BIGINT) / {_BUCKET_US}"


class _Bucket(NamedTuple):
    number: int
    row_count: int


class ScannedDecision(NamedTuple):
    decided_at_us: int
    body: str
    receipt_body: str | None  # of the event's last receipt


@dataclass(frozen=True)
class DecisionScan:
    """The decisions that satisfy `conditions`. Those of equal time are in `LOG_ORDER`."""

    snapshot: Snapshot
    conditions: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    is_newest_first: bool = False
    has_receipts: bool = True
    first_row_count: int = _MAX_CHUNK_ROW_COUNT  # a caller that needs no more pays for no more

    def read_decisions(self) -> Iterator[ScannedDecision]:
        chunk_row_counts = _generate_sizes(self.first_row_count, 8, _MAX_CHUNK_ROW_COUNT)
        for chunk in _group_buckets(self._read_histogram(), chunk_row_counts):
            duplicates = self._find_duplicates(chunk)
            receipts = self._fetch_last_receipts(chunk) if self.has_receipts else {}
            for window in _group_buckets(chunk, repeat(_MAX_WINDOW_ROW_COUNT)):
                yield from self._read_window(window, duplicates, receipts)

    def _read_histogram(self) -> Iterator[_Bucket]:
        """Read a few dates at a time, because the caller may stop early."""
        table = self.snapshot.load_table(DECISIONS)
        with self.snapshot.archive.translate_errors():
            partitions = table.partitions()
        dates = sorted((p["date"] for p in partitions), reverse=self.is_newest_first)
        date_counts = _generate_sizes(1, 2, _MAX_HISTOGRAM_DATE_COUNT)
        while dates:
            date_count = next(date_counts)
            selected, dates = dates[:date_count], dates[date_count:]
            scope = f"date BETWEEN DATE '{min(selected)}' AND DATE '{max(selected)}'"
            sql = (
                f"SELECT {_BUCKET} AS bucket, count(*) FROM {self._build_source(scope)} "
                f"GROUP BY bucket ORDER BY {self._build_order('bucket')}"
            )
            yield from map(_Bucket._make, self.snapshot.read_rows(sql, DECISIONS))

    def _find_duplicates(self, chunk: list[_Bucket]) -> set[tuple[int, ...]]:
        """Return the positions of the chunk's rows whose id has an earlier row.

        That row may be outside the range and fail the conditions, but it has the same `created_at`.
        """
        scope = _build_scope(chunk)
        source = self._build_source(scope)
        ranges = self.snapshot.read_rows(
            f"SELECT CAST(min(created_at) AS BIGINT), CAST(max(created_at) AS BIGINT) "
            f"FROM {source} GROUP BY date_trunc('hour', created_at)",
            DECISIONS,
        )
        is_nearby = build_range_condition(
            "created_at", (None if start is None else (start, end) for start, end in ranges)
        )
        sql = f"""
            WITH matching AS (SELECT DISTINCT decision_id AS id FROM {source}),
            repeated AS (
                SELECT id FROM matching JOIN decisions ON id = decision_id WHERE {is_nearby}
                GROUP BY id HAVING count(*) > 1
            )
            SELECT {POSITION_COLUMNS} FROM (
                SELECT decided_at, {LOG_ORDER},
                    row_number() OVER (PARTITION BY id ORDER BY {LOG_ORDER}) AS number
                FROM repeated JOIN decisions ON id = decision_id WHERE {is_nearby}
            ) WHERE number > 1 AND {scope}
        """
        return set(self.snapshot.read_rows(sql, DECISIONS))

    def _fetch_last_receipts(self, chunk: list[_Bucket]) -> dict[str, str]:
        """Map event ids to bodies."""
        sql = f"""
            SELECT event_id, body
            FROM (SELECT DISTINCT event_id AS id FROM {self._build_source(_build_scope(chunk))})
            JOIN receipts ON id = event_id ORDER BY at, {LOG_ORDER}
        """
        return dict(self.snapshot.read_rows(sql, DECISIONS, RECEIPTS))

    def _read_window(
        self, window: list[_Bucket], duplicates: set[tuple[int, ...]], receipts: dict[str, str]
    ) -> Iterator[ScannedDecision]:
        sql = (
            f"SELECT CAST(decided_at AS BIGINT) AS time_us, {POSITION_COLUMNS}, {BODY_COLUMNS} "
            f"FROM {self._build_source(_build_scope(window))} "
            f"ORDER BY {self._build_order(f'decided_at, {LOG_ORDER}')}"
        )
        event_id_index = 5 + body_template.COLUMNS.index("event_id")
        for row in self.snapshot.read_rows(sql, DECISIONS, batch_size=BODY_BATCH_SIZE):
            if row[1:4] not in duplicates:
                body = body_template.restore_body(row[4], row[5:])
                yield ScannedDecision(row[0], body, receipts.get(row[event_id_index]))

    def _build_source(self, scope: str) -> str:
        time_conditions = list_time_conditions("decided_at", self.since, self.until)
        return f"decisions WHERE {join_conditions([scope, *time_conditions, *self.conditions])}"

    def _build_order(self, columns: str) -> str:
        return f"{columns.replace(',', ' DESC,')} DESC" if self.is_newest_first else columns


def _build_scope(buckets: list[_Bucket]) -> str:
    """Return a condition that selects the rows of consecutive `buckets`."""
    numbers = [bucket.number for bucket in buckets]
    time_range = min(numbers) * _BUCKET_US, (max(numbers) + 1) * _BUCKET_US - 1
    scope = build_range_condition("decided_at", [time_range])
    if len(numbers) > _MAX_LISTED_BUCKET_COUNT:
        return scope
    # The engine reads the large columns before it evaluates a condition on `metadata`, but not
    # before it evaluates this one.
    return f"{scope} AND {_BUCKET} IN ({', '.join(map(str, numbers))})"


def _group_buckets(
    buckets: Iterable[_Bucket], row_counts: Iterator[int]
) -> Iterator[list[_Bucket]]:
    """Each group ends with the bucket that reaches the next of `row_counts`."""
    group, remaining_count = [], next(row_counts)
    for bucket in buckets:
        group.append(bucket)
        if (remaining_count := remaining_count - bucket.row_count) <= 0:
            yield group
            group, remaining_count = [], next(row_counts)
    if group:
        yield group


def _generate_sizes(size: int, factor: int, max_size: int) -> Iterator[int]:
    while True:
        yield (size := min(size, max_size))
        size *= factor
