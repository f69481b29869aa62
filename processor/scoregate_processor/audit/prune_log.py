"""Records each run of `prune`, with its metadata keys but never their values."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select, update

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.display import format_table
from scoregate_processor.audit.tables import prunes
from scoregate_processor.report.text import format_count, format_timestamp
from scoregate_processor.storage.records import convert_from_microseconds, convert_to_microseconds
from scoregate_processor.storage.terms import Term
from scoregate_schemas.codec import decode_json, encode_json, get_utc_now

_COUNT_COLUMNS = ("decision_count", "replay_count", "receipt_count", "label_count")
_RUN_HEADER = ("STARTED", "FINISHED", "BEFORE", "METADATA KEYS")


def record_prune_start(
    connection: Connection, before: datetime | None, terms: Collection[Term]
) -> int:
    """Return the `seq` of the new record."""
    statement = insert(prunes).values(
        started_at_us=convert_to_microseconds(get_utc_now()),
        before_us=before and convert_to_microseconds(before),
        metadata_keys=encode_json(sorted({key.removeprefix(".") for key, _ in terms})).decode(),
        **dict.fromkeys(_COUNT_COLUMNS, 0),
    )
    primary_key: Any = connection.execute(statement).inserted_primary_key
    return int(primary_key.seq)


def record_prune_counts(connection: Connection, seq: int, counts: Counter[str]) -> None:
    """Call this in the transaction that deletes, so that an interrupted run has exact counts."""
    values = {name: counts[name] for name in _COUNT_COLUMNS}
    connection.execute(update(prunes).where(prunes.c.seq == seq).values(values))


def record_prune_end(connection: Connection, seq: int) -> None:
    finished_at_us = convert_to_microseconds(get_utc_now())
    connection.execute(
        update(prunes).where(prunes.c.seq == seq).values(finished_at_us=finished_at_us)
    )


def format_prune_log(database: Database) -> list[str]:
    """Format the recorded runs as a table, oldest first."""
    with database.open_connection() as connection:
        rows = connection.execute(select(prunes).order_by(prunes.c.seq)).all()
    return _format_runs(("DECISIONS", "REPLAYS", "RECEIPTS", "LABELS"), map(_read_run, rows))


def format_archive_prune_log(runs: Iterable[Sequence[Any]]) -> list[str]:
    return _format_runs(("DECISIONS", "RECEIPTS", "EVENTS"), runs)


def _read_run(row: Any) -> Sequence[Any]:
    times_us = row.started_at_us, row.finished_at_us, row.before_us
    return (
        *(None if time_us is None else convert_from_microseconds(time_us) for time_us in times_us),
        decode_json(row.metadata_keys.encode()),
        *(getattr(row, name) for name in _COUNT_COLUMNS),
    )


def _format_runs(count_header: Sequence[str], runs: Iterable[Sequence[Any]]) -> list[str]:
    return format_table([(*_RUN_HEADER, *count_header), *([*_list_cells(run)] for run in runs)])


def _list_cells(run: Sequence[Any]) -> Iterator[str]:
    started_at, finished_at, before, metadata_keys, *counts = run
    yield from (format_timestamp(t) if t else "-" for t in (started_at, finished_at, before))
    yield ", ".join(metadata_keys) or "-"
    yield from ("-" if count is None else format_count(count) for count in counts)
