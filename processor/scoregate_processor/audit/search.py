"""Finds stored decisions one page at a time, so that a reader holds no snapshot for long."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, starmap
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, exists, func, null, or_, select, tuple_

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.delivery import Delivered, determine_delivery
from scoregate_processor.audit.live_decisions import fetch_live_decisions
from scoregate_processor.audit.rows import encode_key
from scoregate_processor.audit.schema_version import has_current_schema
from scoregate_processor.audit.tables import LIVE_REPLAY_KEY, decisions, labels, receipts
from scoregate_processor.report.outcomes import get_effect, is_comparable
from scoregate_processor.storage.records import (
    convert_from_microseconds,
    convert_to_microseconds,
    parse_record,
    parse_stored_decision,
)
from scoregate_processor.storage.terms import Term, encode_term, expand_term, list_terms
from scoregate_schemas import Decision, Receipt
from scoregate_schemas.errors import InputError

PAGE_ROW_COUNT = 1000

_MAX_LISTED_REPLAYS = 20
_DECIDED_AT, _SEQ = decisions.c.decided_at_us, decisions.c.seq
# The last receipt applies: a caller may disconnect after a timeout has released the answer.
LAST_RECEIPT = (
    select(receipts.c.body)
    .where(receipts.c.event_hash == decisions.c.event_hash)
    .order_by(receipts.c.at_us.desc())
    .limit(1)
    .scalar_subquery()
)


@dataclass(frozen=True)
class DecisionFilter:
    """A decision must match all of `terms`. `since` is inclusive, and `until` is exclusive."""

    since: datetime | None = None
    until: datetime | None = None
    terms: frozenset[Term] = frozenset()
    delivered: Delivered | None = None
    replay_id: str | None = None  # None selects live decisions
    is_changed: bool = False  # selects the replayed decisions whose live one had another effect
    label: Literal["good", "bad", "none"] | None = None

    def select_matches(self, rows: list[StoredDecision]) -> list[StoredDecision]:
        """Apply `terms` and `delivered`, for which the index gives only candidates."""
        conditions = [*map(expand_term, self.terms)]

        def is_match(row: StoredDecision) -> bool:
            entry = row.parse_entry()
            terms = list_terms(entry.decision) if conditions else []
            has_terms = not any(condition.isdisjoint(terms) for condition in conditions)
            return has_terms and self.delivered in (None, entry.delivered)

        return list(filter(is_match, rows)) if conditions or self.delivered else rows

    def is_matched_by(self, row: StoredDecision) -> bool:
        """For a live decision that was not read through the time index. It ignores `label`."""
        time = convert_from_microseconds(row.decided_at_us)
        is_in_range = (self.since or time) <= time and not (self.until and self.until <= time)
        return is_in_range and bool(self.select_matches([row]))


class Cursor(NamedTuple):
    """A position in the time index."""

    decided_at_us: int
    seq: int


class AuditEntry(NamedTuple):
    decision: Decision
    delivered: Delivered | None  # None for a replayed decision
    live_decision: Decision | None = None  # of the same event, for a replayed decision

    @property
    def is_comparable(self) -> bool:
        live = self.live_decision
        return live is not None and is_comparable(vars(live)) and is_comparable(vars(self.decision))

    @property
    def is_changed(self) -> bool:
        new, live = self.decision, self.live_decision
        if live is None or not self.is_comparable:
            return False
        return get_effect(live.outcome, live.action) != get_effect(new.outcome, new.action)


class StoredDecision(NamedTuple):
    decided_at_us: int
    seq: int
    body: str
    receipt_body: str | None
    paired_entry: AuditEntry | None = None  # set by `find_decisions` for a replay

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.decided_at_us, self.seq)

    def parse_entry(self) -> AuditEntry:
        if self.paired_entry:
            return self.paired_entry
        decision = parse_stored_decision(self.body)
        if decision.replay_id is not None:
            return AuditEntry(decision, None)
        receipt = parse_record(Receipt, self.receipt_body.encode()) if self.receipt_body else None
        return AuditEntry(decision, determine_delivery(decision, receipt).delivered)


@dataclass(frozen=True)
class DecisionScan:
    """The decisions that match `decision_filter` and have `replay_key`, in order of time."""

    decision_filter: DecisionFilter
    replay_key: str = LIVE_REPLAY_KEY
    is_newest_first: bool = False
    page_row_count: int = PAGE_ROW_COUNT
    has_receipts: bool = True  # False saves a look-up per row, if the caller needs only `body`

    def read_pages(self, database: Database) -> Iterator[list[StoredDecision]]:
        index_scan, cursor = self._drop_unindexed_terms(database), None
        while True:
            page = index_scan.fetch_candidates(database, cursor)
            yield self.decision_filter.select_matches(page)
            if len(page) < index_scan.page_row_count:
                return
            cursor = page[-1].cursor

    def fetch_candidates(self, database: Database, cursor: Cursor | None) -> list[StoredDecision]:
        with database.open_connection() as connection:
            return list(starmap(StoredDecision, connection.execute(self.build_page_query(cursor))))

    def build_page_query(self, cursor: Cursor | None = None) -> Select[*tuple[Any, ...]]:
        """The inner query reads only the time index. The outer one reads the selected rows."""
        order = (_DECIDED_AT.desc(), _SEQ.desc()) if self.is_newest_first else (_DECIDED_AT, _SEQ)
        page = select(_SEQ).where(*self.list_index_conditions(cursor)).order_by(*order)
        receipt = LAST_RECEIPT if self.has_receipts or self.decision_filter.delivered else null()
        return (
            select(_DECIDED_AT, _SEQ, decisions.c.body, receipt)
            .where(_SEQ.in_(page.limit(self.page_row_count).correlate(None)))
            .order_by(*order)
        )

    def _drop_unindexed_terms(self, database: Database) -> DecisionScan:
        """Schema version 1 has no code for a failed assertion that did not affect the outcome."""
        terms = frozenset(term for term in self.decision_filter.terms if term[0] != "reason")
        if terms == self.decision_filter.terms:
            return self
        with database.open_connection() as connection:
            if has_current_schema(connection):
                return self
        decision_filter = replace(self.decision_filter, terms=terms)
        return replace(self, decision_filter=decision_filter, page_row_count=PAGE_ROW_COUNT)

    def list_index_conditions(self, cursor: Cursor | None) -> Iterator[ColumnElement[bool]]:
        since, until = self.decision_filter.since, self.decision_filter.until
        yield decisions.c.replay_id == self.replay_key
        # `cursor` replaces the bound on its side. Given two bounds, SQLite may seek to either.
        if since and (self.is_newest_first or not cursor):
            yield convert_to_microseconds(since) <= _DECIDED_AT
        if until and not (self.is_newest_first and cursor):
            yield convert_to_microseconds(until) > _DECIDED_AT
        if cursor:
            position = tuple_(_DECIDED_AT, _SEQ)
            yield position < cursor if self.is_newest_first else position > cursor
        if terms := self.decision_filter.terms:
            yield or_(and_(*map(_has_code, terms)), decisions.c.terms.is_(None))
        if label := self.decision_filter.label:
            has_label = exists().where(labels.c.decision_seq == _SEQ)
            yield ~has_label if label == "none" else has_label.where(labels.c.label == label)


def find_decisions(
    database: Database, decision_filter: DecisionFilter, **scan_options: Any
) -> Iterator[StoredDecision]:
    """Raise `InputError` for an unknown replay at the call, before the first row is requested."""
    replay_key = LIVE_REPLAY_KEY
    if (replay_id := decision_filter.replay_id) is not None:
        replay_key, stored_keys = encode_key(replay_id), list_replay_keys(database)
        if replay_key not in stored_keys:
            listed_keys = ", ".join(map(repr, stored_keys[:_MAX_LISTED_REPLAYS])) or "none"
            raise InputError(
                f"there is no replay {replay_id!r} in {database.name}; it has {listed_keys}"
            )
    scan = DecisionScan(decision_filter, replay_key, **scan_options)
    pages = scan.read_pages(database)
    if replay_id is not None and (scan.has_receipts or decision_filter.is_changed):
        pages = (_pair_with_live(database, page, decision_filter.is_changed) for page in pages)
    return chain.from_iterable(pages)


def _pair_with_live(
    database: Database, page: list[StoredDecision], is_changed_only: bool
) -> list[StoredDecision]:
    replayed = [parse_stored_decision(row.body) for row in page]
    live = fetch_live_decisions(database, replayed)
    entries = (AuditEntry(new, None, old) for new, old in zip(replayed, live, strict=True))
    return [
        row._replace(paired_entry=entry)
        for row, entry in zip(page, entries, strict=True)
        if not is_changed_only or entry.is_changed
    ]


def list_replay_keys(database: Database) -> list[str]:
    """Seek in the index once per key, where DISTINCT would scan all of it."""
    keys, column = [LIVE_REPLAY_KEY], decisions.c.replay_id
    with database.open_connection() as connection:
        while next_key := connection.scalar(select(func.min(column)).where(column > keys[-1])):
            keys.append(next_key)
    return keys[1:]


def _has_code(term: Term) -> ColumnElement[bool]:
    return or_(*(decisions.c.terms.like(f"%{encode_term(other)}%") for other in expand_term(term)))
