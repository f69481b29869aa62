"""Computes `audit stats` from the database."""

from collections.abc import Callable

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.search import DecisionFilter, DecisionScan
from scoregate_processor.stats.summary import SegmentStatistics
from scoregate_processor.storage.records import parse_stored_decision
from scoregate_processor.storage.terms import Term


def add_database_decisions(
    statistics: SegmentStatistics,
    database: Database,
    terms: frozenset[Term],
    report_progress: Callable[[int], None],
) -> None:
    """Only `body` has the event's time, and a decision can be any time after it."""
    decision_filter = DecisionFilter(since=statistics.time_range.min_decision_time, terms=terms)
    for page in DecisionScan(decision_filter, has_receipts=False).read_pages(database):
        for row in page:
            statistics.add_decision(parse_stored_decision(row.body))
        report_progress(len(page))
