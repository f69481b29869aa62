"""Stores the label of a live decision, with a copy of its event."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import starmap
from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, delete, select

from scoregate_processor.audit.bulk import select_by_values
from scoregate_processor.audit.database import Database
from scoregate_processor.audit.rows import encode_key
from scoregate_processor.audit.schema_version import has_current_schema
from scoregate_processor.audit.search import LAST_RECEIPT, DecisionFilter, StoredDecision
from scoregate_processor.audit.tables import decisions, exchanges, labels
from scoregate_processor.storage.records import convert_to_microseconds
from scoregate_schemas.codec import get_utc_now

type LabelName = Literal["good", "bad"]
type Origin = Literal["command", "page", "sample"]  # `sample` is the review page's random sample

_EXPORT_PAGE_ROW_COUNT = 1000


class StoredLabel(NamedTuple):
    decision_seq: int
    label: LabelName
    origin: Origin = "command"

    def replace_label(self, old: StoredLabel | None) -> StoredLabel:
        """A nightly file of users' feedback must not undo a review, or feed the sample's rates."""
        if old is None or old.origin == "command":
            return self
        if self.origin == "command":
            return old
        return self._replace(origin="sample") if old.origin == "sample" else self


class LabelledEvent(NamedTuple):
    label: LabelName
    decision_id: str
    event: bytes | None  # None if Kafka did not hold it when it was labelled


def store_labels(
    database: Database, new_labels: Sequence[StoredLabel], events_by_seq: Mapping[int, bytes | None]
) -> list[StoredLabel]:
    """Return the resulting label of each decision that still exists."""
    seqs, now_us = [row.decision_seq for row in new_labels], convert_to_microseconds(get_utc_now())
    # Exclusive, or `prune` could delete a decision meanwhile and leave its exchange behind.
    with database.begin_transaction(is_exclusive=True) as connection:
        seq_query = select(decisions.c.seq).where(decisions.c.seq.in_(seqs))
        stored_seqs, old_labels = {*connection.scalars(seq_query)}, fetch_labels(connection, seqs)
        results = [
            row.replace_label(old_labels.get(row.decision_seq))
            for row in new_labels
            if row.decision_seq in stored_seqs
        ]
        changed = [row for row in results if row != old_labels.get(row.decision_seq)]
        changed_seqs = [row.decision_seq for row in changed]
        connection.execute(delete(labels).where(labels.c.decision_seq.in_(changed_seqs)))
        label_rows = [row._asdict() | {"labelled_at_us": now_us} for row in changed]
        exchange_rows = [
            {"decision_seq": seq, "event": events_by_seq[seq]}
            for seq in stored_seqs - list_copied_seqs(connection, seqs)
            if events_by_seq.get(seq)
        ]
        for table, rows in ((labels, label_rows), (exchanges, exchange_rows)):
            if rows:
                connection.execute(table.insert(), rows)
    return results


def delete_labels(connection: Connection, seqs: Collection[int]) -> int:
    """Delete the labels of these decisions with their exchanges, and return their count."""
    connection.execute(delete(exchanges).where(exchanges.c.decision_seq.in_(seqs)))
    return connection.execute(delete(labels).where(labels.c.decision_seq.in_(seqs))).rowcount


def fetch_labels(connection: Connection, seqs: Collection[int]) -> dict[int, StoredLabel]:
    columns = labels.c.decision_seq, labels.c.label, labels.c.origin
    rows = select_by_values(connection, labels.c.decision_seq, seqs, *columns)
    return {label.decision_seq: label for label in starmap(StoredLabel, rows)}


def list_copied_seqs(connection: Connection, seqs: Collection[int]) -> set[int]:
    column = exchanges.c.decision_seq
    return {row.decision_seq for row in select_by_values(connection, column, seqs, column)}


def fetch_copied_event(database: Database, decision_id: str) -> bytes | None:
    query = select(exchanges.c.event).where(
        exchanges.c.decision_seq == decisions.c.seq,
        decisions.c.decision_id == encode_key(decision_id),
    )
    with database.open_connection() as connection:
        return connection.scalar(query) if has_current_schema(connection) else None


def find_labelled_events(
    database: Database, decision_filter: DecisionFilter
) -> Iterator[LabelledEvent]:
    """Yield them in the order of storage. The time grows with the labels, not the decisions."""
    columns, seq = decisions.c, labels.c.decision_seq
    query = (
        select(
            labels.c.label,
            columns.decision_id,
            columns.decided_at_us,
            seq,
            columns.body,
            LAST_RECEIPT,
        )
        .join_from(labels, decisions, columns.seq == seq)
        .order_by(seq)
        .limit(_EXPORT_PAGE_ROW_COUNT)
    )
    event_query = select(exchanges.c.event).where(exchanges.c.decision_seq == bindparam("seq"))
    last_seq = 0
    with database.open_connection() as connection:
        while rows := connection.execute(query.where(seq > last_seq)).all():
            for label, decision_id, *fields in rows:
                if decision_filter.is_matched_by(row := StoredDecision(*fields)):
                    # One at a time, because an event can have 8 MiB.
                    event = connection.scalar(event_query, {"seq": row.seq})
                    yield LabelledEvent(label, decision_id, event)
            last_seq = rows[-1].decision_seq
            connection.rollback()  # ends the read transaction
