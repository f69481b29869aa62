"""Deletes decisions in short transactions, so that a sink can keep writing meanwhile."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    FromClause,
    MetaData,
    Table,
    delete,
    exists,
    false,
    func,
    select,
)

from scoregate_processor.audit import prune_log
from scoregate_processor.audit.database import Database
from scoregate_processor.audit.erasure import store_erased_hashes
from scoregate_processor.audit.label_store import delete_labels, fetch_labels
from scoregate_processor.audit.orphans import delete_orphans, is_orphan
from scoregate_processor.audit.schema_version import has_current_schema
from scoregate_processor.audit.search import (
    PAGE_ROW_COUNT,
    DecisionFilter,
    DecisionScan,
    find_decisions,
    list_replay_keys,
)
from scoregate_processor.audit.tables import LIVE_REPLAY_KEY, decisions, receipts
from scoregate_processor.audit.tombstones import store_tombstone
from scoregate_processor.storage.errors import TransientStoreError
from scoregate_processor.storage.records import convert_to_microseconds
from scoregate_processor.storage.terms import Term
from scoregate_processor.storage.tombstone import Tombstone, hash_decision_key

_CHECKPOINT_ATTEMPT_COUNT = 6

# The rows that a dry run has matched. The table is on disk, and is dropped with its connection.
_matched = Table(
    "audit_matched",
    MetaData(),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    prefixes=["TEMPORARY"],
)


class _MatchedPage(NamedTuple):
    is_live: bool
    seqs: list[int]


@dataclass(frozen=True)
class Pruner:
    """Selects the decisions from before `before` that match all of the metadata `terms`.

    With `terms` it is an erasure, which also keeps the sink from storing those decisions again.
    Both methods return a `decision_count`, a `replay_count`, a `receipt_count` and a `label_count`.
    """

    database: Database
    before: datetime | None
    terms: frozenset[Term]
    report_progress: Callable[[int], None]
    should_keep_labelled: bool = False

    def delete_rows(self) -> Counter[str]:
        prune_seq, counts = self._start_run(), Counter[str]()
        for page in self._find_pages():
            # Exclusive, or a sink could store a receipt of an event that is being erased.
            with self.database.begin_transaction(is_exclusive=bool(self.terms)) as connection:
                counts += self._delete_page(connection, page)
                prune_log.record_prune_counts(connection, prune_seq, counts)

        expired = select(receipts.c.receipt_id).where(
            self._is_receipt_expired(), is_orphan(receipts)
        )
        expired = expired.limit(PAGE_ROW_COUNT).correlate(None)
        deleted_count = PAGE_ROW_COUNT
        while deleted_count == PAGE_ROW_COUNT:
            with self.database.begin_transaction() as connection:
                statement = delete(receipts).where(receipts.c.receipt_id.in_(expired))
                deleted_count = connection.execute(statement).rowcount
                counts["receipt_count"] += deleted_count
                prune_log.record_prune_counts(connection, prune_seq, counts)

        if self.database.is_sqlite:
            self._remove_sqlite_copies()
        with self.database.begin_transaction() as connection:
            prune_log.record_prune_end(connection, prune_seq)
        return counts

    def count_rows(self) -> Counter[str]:
        """Count what `delete_rows` would delete, without writing to or locking an audit table."""
        counts = Counter[str]()
        with self.database.open_connection() as connection:
            _matched.create(connection, checkfirst=False)
            has_labels = has_current_schema(connection)
            for page in self._find_pages():
                counts["decision_count" if page.is_live else "replay_count"] += len(page.seqs)
                if has_labels:
                    counts["label_count"] += len(fetch_labels(connection, page.seqs))
                rows = select(decisions.c.seq).where(decisions.c.seq.in_(page.seqs))
                connection.execute(_matched.insert().from_select(["seq"], rows))

            def count_orphans(table: Table, *conditions: ColumnElement[bool]) -> int:
                query = select(func.count()).select_from(table).where(*conditions)
                return connection.scalar(query.where(is_orphan(table, _is_matched))) or 0

            is_replay = decisions.c.replay_id > LIVE_REPLAY_KEY
            counts["replay_count"] += count_orphans(
                decisions, is_replay, ~_is_matched(decisions), ~is_orphan(decisions)
            )
            other = decisions.alias("other")
            has_match = exists().where(
                other.c.event_hash == receipts.c.event_hash, _is_matched(other)
            )
            counts["receipt_count"] = count_orphans(
                receipts, has_match | self._is_receipt_expired()
            )
        return counts

    def _start_run(self) -> int:
        """Store the tombstone first. A batch is then either visible to the scan or filtered."""
        with self.database.begin_transaction(is_exclusive=bool(self.terms)) as connection:
            # This fails without the privilege, and where a row-level policy would hide matches.
            connection.execute(delete(decisions).where(false()))
            if self.terms:
                store_tombstone(connection, Tombstone.from_terms(self.terms, self.before))
            return prune_log.record_prune_start(connection, self.before, self.terms)

    def _find_pages(self) -> Iterator[_MatchedPage]:
        label: Literal["none"] | None = "none" if self.should_keep_labelled else None
        decision_filter = DecisionFilter(until=self.before, terms=self.terms, label=label)
        for replay_key in [LIVE_REPLAY_KEY, *list_replay_keys(self.database)]:
            scan = DecisionScan(decision_filter, replay_key, has_receipts=False)
            for rows in filter(None, scan.read_pages(self.database)):
                yield _MatchedPage(replay_key == LIVE_REPLAY_KEY, [row.seq for row in rows])
                self.report_progress(len(rows))

    def _delete_page(self, connection: Connection, page: _MatchedPage) -> Counter[str]:
        """An event's replays and receipts are deleted with its last live decision."""
        # Not DELETE ... RETURNING, which SQLite supports only from version 3.35.
        is_in_page = decisions.c.seq.in_(page.seqs)
        query = select(decisions.c.event_hash, decisions.c.decision_id).where(is_in_page)
        rows = connection.execute(query).all()
        event_hashes = [row.event_hash for row in rows]
        if self.terms:
            decision_hashes = [hash_decision_key(row.decision_id) for row in rows if page.is_live]
            store_erased_hashes(connection, event_hashes + decision_hashes)
        deleted_count = connection.execute(delete(decisions).where(is_in_page)).rowcount
        return Counter(
            decision_count=deleted_count if page.is_live else 0,
            replay_count=(
                delete_orphans(connection, decisions, event_hashes)
                if page.is_live
                else deleted_count
            ),
            receipt_count=delete_orphans(connection, receipts, event_hashes),
            label_count=delete_labels(connection, page.seqs),
        )

    def _is_receipt_expired(self) -> ColumnElement[bool]:
        """A receipt has no metadata, so one without a decision can be selected only by its age."""
        if self.before is None or self.terms:
            return false()
        return receipts.c.at_us < convert_to_microseconds(self.before)

    def _remove_sqlite_copies(self) -> None:
        """SQLite zeroes deleted rows, but copies remain in the WAL and in reorganised pages."""
        try:
            with self.database.open_connection() as connection:
                if self.terms:
                    connection.exec_driver_sql("VACUUM")
                for _ in range(_CHECKPOINT_ATTEMPT_COUNT):
                    if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                        return
            cause = "another program has an open transaction"
        except TransientStoreError as error:
            cause = str(error)
        raise TransientStoreError(
            f"the rows are deleted, but copies may remain ({cause}): prune again"
        )


def has_unindexed_requests(database: Database) -> bool:
    """Whether the oldest live decision predates the copying of the request's metadata."""
    oldest = next(find_decisions(database, DecisionFilter(), page_row_count=1), None)
    return oldest is not None and oldest.parse_entry().decision.scorer_version.startswith("0.1.")


def _is_matched(table: FromClause) -> ColumnElement[bool]:
    return exists().where(_matched.c.seq == table.c.seq).correlate(table)
