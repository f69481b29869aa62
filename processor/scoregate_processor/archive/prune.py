"""Deletes records from the archive by age or by metadata, while sinks keep writing."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import batched
from typing import Any

from scoregate_processor.archive.appender import append_rows
from scoregate_processor.archive.compaction import Compactor
from scoregate_processor.archive.deletion import Position, delete_positions, delete_where
from scoregate_processor.archive.erasure import store_erased_ids
from scoregate_processor.archive.fence import commit_fence, purge_files
from scoregate_processor.archive.filters import (
    join_conditions,
    list_term_conditions,
    list_time_conditions,
)
from scoregate_processor.archive.store import (
    Archive,
    ConflictError,
    build_session_config,
    retry_conflicts,
)
from scoregate_processor.archive.tables import (
    DECISIONS,
    ERASED_IDS,
    EVENTS,
    PRUNES,
    RECEIPTS,
    TableSpec,
)
from scoregate_processor.storage.terms import Term
from scoregate_processor.storage.tombstone import Tombstone
from scoregate_schemas.codec import encode_json, get_utc_now

_MAX_DELETED_ROWS = 50_000
_UNLISTED_COLUMNS = ("run_id", "tombstone")


@dataclass(frozen=True)
class ArchivePruner:
    """Selects the records from before `before` that match all of the metadata `terms`.

    With `terms` it is an erasure, which also keeps sinks from storing those records again. Both
    methods return a number of rows for each table's name.
    """

    archive: Archive
    before: datetime | None
    terms: frozenset[Term]
    report_progress: Callable[[int], None]

    def count_rows(self) -> Counter[str]:
        return Counter({spec.name: self._count_matches(spec) for spec in self._list_specs()})

    def delete_rows(self) -> Counter[str]:
        """After an interruption, a second run completes every step."""
        self.archive.load_table(DECISIONS)
        run = secrets.token_hex(8), get_utc_now()
        tombstone = Tombstone.from_terms(self.terms, self.before) if self.terms else None
        self._record_run(run, tombstone, None)
        counts, specs = Counter[str](), self._list_specs()
        for spec in reversed(specs) if self.terms else ():
            # A sink's batch is now either visible to the scans, or filtered.
            table = commit_fence(self.archive, spec)
            if spec is not RECEIPTS:
                query = f"SELECT decision_id, event_id FROM t WHERE {self._build_condition(spec)}"
                store_erased_ids(self.archive, self.archive.read_rows(query, t=table))
        for spec in specs:
            delete = self._delete_matches if self.terms else self._delete_expired
            retry_conflicts(partial(delete, spec, counts))
            purge_files(self.archive, spec)
        self._record_run(run, None, counts)
        for spec in PRUNES, ERASED_IDS:
            with suppress(ConflictError):
                if self.archive.find_table(spec):
                    Compactor(self.archive, spec).compact_files()
        return counts

    def _list_specs(self) -> list[TableSpec]:
        """Receipts come first, because only their decisions show which of them match."""
        return [RECEIPTS, DECISIONS, *([EVENTS] if self.archive.find_table(EVENTS) else [])]

    def _build_condition(self, spec: TableSpec) -> str:
        if spec is RECEIPTS and self.terms:
            return f"""event_id IN (
                SELECT event_id FROM decisions WHERE event_id IN (SELECT event_id FROM t)
                GROUP BY event_id
                HAVING bool_and(coalesce({self._build_condition(DECISIONS)}, false))
            )"""
        time_conditions = list_time_conditions(f'"{spec.date_source}"', None, self.before)
        return join_conditions(time_conditions + list_term_conditions(self.terms))

    def _read_matches(self, spec: TableSpec, columns: str) -> Iterator[Any]:
        decisions = self.archive.load_table(DECISIONS)
        query = f"SELECT {columns} FROM t WHERE {self._build_condition(spec)}"
        # One partition reads file after file, so that consecutive matches lie in few files.
        config = build_session_config().with_target_partitions(1)
        table = self.archive.load_table(spec)
        return self.archive.read_rows(query, config, t=table, decisions=decisions)

    def _count_matches(self, spec: TableSpec) -> int:
        [[row_count]] = self._read_matches(spec, "count(*)")
        return int(row_count)

    def _delete_expired(self, spec: TableSpec, counts: Counter[str]) -> None:
        """The engine removes a file that has only expired rows, without rewriting it."""
        if row_count := self._count_matches(spec):
            delete_where(self.archive, spec, self._build_condition(spec))
            counts[spec.name] += row_count
            self.report_progress(row_count)

    def _delete_matches(self, spec: TableSpec, counts: Counter[str]) -> None:
        matches = self._read_matches(spec, ", ".join(Position._fields))
        for rows in batched(map(Position._make, matches), _MAX_DELETED_ROWS, strict=False):
            delete_positions(self.archive, spec, rows)
            counts[spec.name] += len(rows)
            self.report_progress(len(rows))

    def _record_run(
        self, run: tuple[str, datetime], tombstone: Tombstone | None, counts: Counter[str] | None
    ) -> None:
        """Append a row at the start, with the tombstone, and one at the end, with the counts."""
        keys = sorted({key.removeprefix(".") for key, _ in self.terms})
        row = (
            *run,
            None if counts is None else get_utc_now(),
            self.before,
            keys,
            tombstone and encode_json(tombstone._asdict()).decode(),
            *(None if counts is None else counts[s.name] for s in (DECISIONS, RECEIPTS, EVENTS)),
        )
        append_rows(self.archive, PRUNES, [row])


def has_unindexed_requests(archive: Archive) -> bool:
    """Whether any decision predates the copying of the request's metadata."""
    query = "SELECT 1 FROM t WHERE starts_with(scorer_version, '0.1.') LIMIT 1"
    return any(archive.read_rows(query, t=archive.load_table(DECISIONS)))


def count_erasures(archive: Archive) -> int:
    if not (prunes := archive.find_table(PRUNES)):
        return 0
    [[erasure_count]] = archive.read_rows("SELECT count(tombstone) FROM t", t=prunes)
    return int(erasure_count)


def fetch_prune_runs(archive: Archive) -> Iterator[tuple[Any, ...]]:
    """Yield each run's start, end, `before`, metadata keys and counts, oldest first."""
    archive.load_table(DECISIONS)
    if prunes := archive.find_table(PRUNES):
        columns = ", ".join(f'"{c}"' for c in PRUNES.record_columns if c not in _UNLISTED_COLUMNS)
        query = (
            f"SELECT DISTINCT ON (started_at, run_id) {columns} FROM prunes "
            "ORDER BY started_at, run_id, finished_at NULLS LAST"
        )
        yield from archive.read_rows(query, prunes=prunes)
