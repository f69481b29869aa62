"""Searches the decisions one window at a time, so that no query grows with the database."""

from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import exists, func, null, select

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.search import Cursor, DecisionFilter, DecisionScan, StoredDecision
from scoregate_processor.audit.tables import decisions, labels
from scoregate_processor.storage.records import convert_from_microseconds

WINDOW_ROW_COUNT = 50_000


class SearchResult(NamedTuple):
    rows: list[StoredDecision]
    next_cursor: Cursor | None  # None if no older decision is left to search


def search_window(
    database: Database, decision_filter: DecisionFilter, cursor: Cursor | None, row_count: int
) -> SearchResult:
    """Return up to `row_count` matches, newest first, from the window after `cursor`."""
    window_filter, window_end = _limit_to_window(database, decision_filter, cursor)
    scan = DecisionScan(window_filter, is_newest_first=True, page_row_count=row_count + 1)
    rows = scan.fetch_candidates(database, cursor)
    next_cursor = rows[row_count - 1].cursor if len(rows) > row_count else window_end
    return SearchResult(decision_filter.select_matches(rows[:row_count]), next_cursor)


def sample_window(
    database: Database, decision_filter: DecisionFilter, cursor: Cursor | None, row_count: int
) -> SearchResult:
    """Draw up to `row_count` matches of the window at random, from those not sampled yet.

    A decision with a label from elsewhere can be drawn. Otherwise, labelling the blocks would
    remove them from the sample, and the false positive rate would be too low.
    """
    window_filter, window_end = _limit_to_window(database, decision_filter, cursor)
    conditions = DecisionScan(window_filter, is_newest_first=True).list_index_conditions(cursor)
    columns = decisions.c
    is_sampled = exists().where(labels.c.decision_seq == columns.seq, labels.c.origin == "sample")
    draw = select(columns.seq).where(*conditions, ~is_sampled).order_by(func.random())
    query = select(columns.decided_at_us, columns.seq, columns.body, null()).where(
        columns.seq.in_(draw.limit(row_count).correlate(None))
    )
    with database.open_connection() as connection:
        rows = [StoredDecision(*row) for row in connection.execute(query.order_by(func.random()))]
    return SearchResult(decision_filter.select_matches(rows), window_end)


def _limit_to_window(
    database: Database, decision_filter: DecisionFilter, cursor: Cursor | None
) -> tuple[DecisionFilter, Cursor | None]:
    """Return the filter for the window, and the cursor of the next window if there is one."""
    time_range = DecisionFilter(decision_filter.since, decision_filter.until)
    conditions = DecisionScan(time_range, is_newest_first=True).list_index_conditions(cursor)
    decided_at = decisions.c.decided_at_us
    query = select(decided_at).where(*conditions).order_by(decided_at.desc())
    with database.open_connection() as connection:
        start_us = connection.scalar(query.offset(WINDOW_ROW_COUNT - 1).limit(1))
    if start_us is None:
        return decision_filter, None
    return replace(decision_filter, since=convert_from_microseconds(start_us)), Cursor(start_us, 0)
