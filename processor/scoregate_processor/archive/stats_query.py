"""Computes `audit stats` from the archive, in memory that does not grow with its size.

The duplicates of a decision have one `created_at`, so each slice of that time is deduplicated by
itself. That bounds the temporary files. Slices are large because each reads every row group that
its range overlaps, and one late event widens a row group's range.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import starmap

import pyarrow as pa
from deltalake import DeltaTable

from scoregate_processor.archive import deduplication
from scoregate_processor.archive.filters import (
    join_conditions,
    list_term_conditions,
    list_time_conditions,
    quote_microseconds,
    quote_text,
    quote_time,
)
from scoregate_processor.archive.stats_accumulator import StatsAccumulator
from scoregate_processor.archive.store import Archive, build_session_config
from scoregate_processor.archive.tables import DECISIONS, SCORE_COLUMNS
from scoregate_processor.stats.summary import MAX_SCORE, UNITS_PER_POINT, SegmentStatistics
from scoregate_processor.storage.segments import get_metadata_path, list_path_spellings
from scoregate_processor.storage.terms import Term

MAX_SLICE_ROW_COUNT = 4_000_000  # its partitions fit in memory without a second split

_BIN_MICROSECONDS = 60 * 10**6  # a slice consists of whole bins
_MAX_JOINED_ROW_COUNT = 500_000  # a join cannot spill to disk
_MIN_BATCH_BYTES = 8 * 2**20  # the Python code runs once per batch
_MAX_READER_COUNT = 4  # each holds a row group, and more would only wait for this thread
_VIEW_CASTS = {pa.string_view(): pa.string()}


def add_archived_decisions(
    statistics: SegmentStatistics,
    archive: Archive,
    terms: frozenset[Term],
    report_progress: Callable[[int], None],
) -> None:
    snapshot, accumulator = archive.load_table(DECISIONS), StatsAccumulator(statistics)
    since, until, _ = statistics.time_range
    time_condition = join_conditions(list_time_conditions("event_time", since, until))
    select_list = _build_select_list(statistics, terms, time_condition)
    config = build_session_config().with_target_partitions(min(_MAX_READER_COUNT, pa.cpu_count()))
    for condition in _list_slices(archive, snapshot, time_condition):
        sql = f"SELECT {select_list} FROM d WHERE {condition}"
        batches = _concatenate_batches(archive.read_batches(sql, config, d=snapshot))
        for table in deduplication.select_first_rows(map(accumulator.encode_groups, batches)):
            accumulator.add_table(table)
            report_progress(table.num_rows)
    accumulator.update_statistics()


def _list_slices(archive: Archive, snapshot: DeltaTable, time_condition: str) -> Iterator[str]:
    """Yield conditions, each of which selects all rows of the decisions that it selects."""
    sql = (
        f"SELECT arrow_cast(created_at, 'Int64') / {_BIN_MICROSECONDS} AS bin, count(*) FROM d "
        f"WHERE {time_condition} GROUP BY bin ORDER BY bin"
    )
    slices: list[tuple[int, int, int]] = []  # the first bin, the last bin and the row count
    undated_count = 0
    for bin_index, row_count in archive.read_rows(sql, d=snapshot):
        if bin_index is None:
            undated_count = row_count
        elif slices and slices[-1][2] + row_count <= MAX_SLICE_ROW_COUNT:
            slices[-1] = slices[-1][0], bin_index, slices[-1][2] + row_count
        else:
            slices.append((bin_index, bin_index, row_count))
    for first_bin, last_bin, _ in slices:
        start, end = (quote_microseconds(n * _BIN_MICROSECONDS) for n in (first_bin, last_bin + 1))
        yield f"created_at >= {start} AND created_at < {end} AND {time_condition}"
    # Without `created_at`, a decision's first row can be outside the range of time.
    undated = "created_at IS NULL"
    if undated_count > _MAX_JOINED_ROW_COUNT:
        yield undated
    elif undated_count:
        ids = f"SELECT decision_id FROM d WHERE {undated} AND {time_condition}"
        yield f"{undated} AND decision_id IN ({ids})"


def _concatenate_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """It also casts the engine's string views, for which Arrow lacks most functions."""
    buffered, byte_count = [], 0
    for batch in batches:
        schema = pa.schema([(f.name, _VIEW_CASTS.get(f.type, f.type)) for f in batch.schema])
        buffered.append(batch.cast(schema))
        byte_count += buffered[-1].nbytes
        if byte_count >= _MIN_BATCH_BYTES:
            yield pa.concat_batches(buffered)
            buffered, byte_count = [], 0
    if buffered:
        yield pa.concat_batches(buffered)


def _build_select_list(
    statistics: SegmentStatistics, terms: frozenset[Term], time_condition: str
) -> str:
    """The filter is a column: it applies to the first row, and a duplicate can differ from that."""
    conditions = [time_condition, "replay_id IS NULL", "NOT partial", *list_term_conditions(terms)]
    conditions += list_time_conditions("decided_at", statistics.time_range.min_decision_time, None)
    boundary = statistics.time_range.boundary
    return ", ".join(
        [
            f"coalesce({join_conditions(conditions)}, false) AS is_selected",
            f"{f'event_time < {quote_time(boundary)}' if boundary else 'false'} AS is_previous",
            "outcome <> 'allow' AS is_stopped",
            *starmap(_select_key, enumerate(statistics.keys)),
            *map(_select_score_units, SCORE_COLUMNS),
            deduplication.SELECT_LIST,
        ]
    )


def _select_score_units(name: str) -> str:
    """The SQL for the rounding in `ScoreSummary.add_score`."""
    units = f"TRY_CAST({name} * {UNITS_PER_POINT} + 0.5 AS SMALLINT)"
    return f"CASE WHEN {name} BETWEEN -0.0 AND {MAX_SCORE} THEN {units} END AS {name}"


def _select_key(index: int, key: str) -> str:
    path = get_metadata_path(key)
    value = _select_metadata_value(path) if path else "policy_name" if key == "policy" else key
    return f"{value} AS key_{index}"


def _select_metadata_value(path: str) -> str:
    """The SQL for `read_metadata_value`."""
    keys = [*map(quote_text, list_path_spellings(path))]
    values = [f"metadata[{key}]" for key in keys]
    if len(keys) == 1:
        return values[0]
    lists = ", ".join(f"coalesce(metadata_lists[{key}], [metadata[{key}]])" for key in keys)
    return (
        f"CASE WHEN {values[0]} IS NULL THEN {values[1]} WHEN {values[1]} IS NULL THEN {values[0]} "
        f"ELSE array_to_string(array_sort(array_distinct(array_concat({lists}))), ', ') END"
    )
