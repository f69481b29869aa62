"""Deletes a table's rows. Every function can raise `ConflictError`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import batched
from typing import NamedTuple

from scoregate_processor.archive.fence import commit_fence, purge_files
from scoregate_processor.archive.filters import join_conditions, quote_text, quote_time
from scoregate_processor.archive.snapshot import build_in_condition
from scoregate_processor.archive.store import Archive, build_write_config
from scoregate_processor.archive.tables import DECISIONS, RECEIPTS, TableSpec


class Position(NamedTuple):
    kafka_topic: str
    kafka_partition: int
    kafka_offset: int
    kafka_timestamp: datetime


def erase_receipts(archive: Archive, event_ids: Iterable[str]) -> None:
    """`event_ids` must be in `erased_ids`, so that sinks drop receipts after the fence."""
    condition = build_in_condition("event_id", event_ids)
    query = f"SELECT event_id, {', '.join(Position._fields)} FROM t WHERE {condition}"
    rows = [*archive.read_rows(query, t=commit_fence(archive, RECEIPTS))]
    reused_ids = find_decided_events(archive, {event_id for event_id, *_ in rows})
    if positions := [Position(*row) for event_id, *row in rows if event_id not in reused_ids]:
        delete_positions(archive, RECEIPTS, positions)
    purge_files(archive, RECEIPTS)  # also without rows, because an earlier attempt may have failed


def find_decided_events(archive: Archive, event_ids: Collection[str]) -> set[str]:
    """Return those of `event_ids` that have a decision. An erased id may have been used again."""
    if not event_ids:
        return set()
    query = f"SELECT DISTINCT event_id FROM t WHERE {build_in_condition('event_id', event_ids)}"
    return {event_id for [event_id] in archive.read_rows(query, t=archive.load_table(DECISIONS))}


def delete_positions(archive: Archive, spec: TableSpec, positions: Sequence[Position]) -> None:
    """A recreated topic repeats its offsets, so a wide range of time can select other rows."""
    condition, table = _build_position_condition(positions), archive.load_table(spec)
    [[row_count]] = archive.read_rows(f"SELECT count(*) FROM t WHERE {condition}", t=table)
    if row_count > len(positions) > 1:
        for half in batched(positions, (len(positions) + 1) // 2, strict=False):
            delete_positions(archive, spec, half)
    else:
        delete_where(archive, spec, condition)


def delete_where(archive: Archive, spec: TableSpec, condition: str) -> None:
    table = archive.load_table(spec)
    with archive.translate_errors():
        table.delete(
            condition,
            spec.build_writer_properties(),
            session_config=build_write_config(spec),
        )


def _build_position_condition(positions: Sequence[Position]) -> str:
    """The log keeps each deletion's predicate, so this one has no id and no metadata value.

    Its range of time confines it to few files, and concurrent appends do not conflict with it.
    """
    offsets_by_partition = defaultdict[tuple[str, int], list[str]](list)
    for topic, partition, offset, _ in positions:
        offsets_by_partition[topic, partition].append(str(offset))
    timestamps = sorted(position.kafka_timestamp for position in positions)
    return join_conditions(
        [
            f"kafka_timestamp BETWEEN {quote_time(timestamps[0])} AND {quote_time(timestamps[-1])}",
            " OR ".join(
                f"(kafka_topic = {quote_text(topic)} AND kafka_partition = {partition} "
                f"AND kafka_offset IN ({', '.join(offsets)}))"
                for (topic, partition), offsets in offsets_by_partition.items()
            ),
        ]
    )
