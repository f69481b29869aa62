from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scoregate_processor.cli.archive_options import archive_option
from scoregate_processor.cli.audit_messages import track_progress, warn_of_incomplete_replay
from scoregate_processor.cli.audit_options import add_filter_options, db_option, open_reader
from scoregate_processor.cli.audit_stats import reject_outcome_filters
from scoregate_processor.cli.drift_options import Grouping, add_grouping_options
from scoregate_processor.cli.outputs import OUTPUT_PATH, validate_output_paths
from scoregate_schemas.errors import ScoregateError

if TYPE_CHECKING:
    from scoregate_processor.audit.search import DecisionFilter


@click.command("report")
@db_option
@archive_option
@add_filter_options
@add_grouping_options
@click.option("--output", "-o", type=OUTPUT_PATH, default="audit-report.html")
def write_report(
    db: str,
    archive_url: str | None,
    decision_filter: DecisionFilter,
    grouping: Grouping,
    output: Path,
) -> None:
    """Write one HTML page: outcomes, stop rates by segment, deliveries, reasons and scores.

    With --replay, it starts with how that replay or shadow differs from the live decisions. With
    --compare, it covers the events of both periods. --by defaults to response_model.

    \b
    Example:
      scoregate audit report --since 7d --output week.html
      scoregate audit report --by response_model,metadata.tenant --compare 7d
    """
    from scoregate_processor.audit.aggregation import aggregate_entries
    from scoregate_processor.audit.database_reader import DatabaseReader
    from scoregate_processor.audit.segment_section import SegmentAggregator
    from scoregate_processor.report.audit import render_audit_report
    from scoregate_processor.stats.summary import SegmentStatistics, TimeRange, get_event_time

    reject_outcome_filters(grouping)
    event_range, scan_filter = TimeRange(), decision_filter
    if grouping.period:
        event_range = grouping.build_time_range(decision_filter.since, decision_filter.until)
        since, until, _ = event_range
        decision_filter = replace(decision_filter, since=since, until=until)
        # The stores select by the decision's time, which can be any time after the event's.
        scan_filter = replace(decision_filter, since=event_range.min_decision_time, until=None)
    segments = SegmentAggregator(SegmentStatistics(grouping.keys, event_range), grouping.criteria)
    with open_reader(db, archive_url) as reader:
        database = reader.database if isinstance(reader, DatabaseReader) else None
        validate_output_paths([output], [database.path] if database and database.is_sqlite else [])
        rows = track_progress("Reading", reader.find_decisions(scan_filter))
        warning = warn_of_incomplete_replay(reader, decision_filter)
        entries = (row.parse_entry() for row in rows)
        selected = (e for e in entries if event_range.contains_time(get_event_time(e.decision)))
        statistics = aggregate_entries(selected, decision_filter, segments)
    try:
        output.write_text(render_audit_report(statistics, warning), encoding="utf-8")
    except OSError as error:
        raise ScoregateError(f"cannot write {output}: {error.strerror}") from None
    click.echo(output)
