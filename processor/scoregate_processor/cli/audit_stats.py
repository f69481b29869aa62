import sys
from datetime import datetime
from typing import TYPE_CHECKING

import click

from scoregate_processor.cli.archive_options import archive_option, select_archive
from scoregate_processor.cli.audit_options import db_option, metadata_option, validate_time_range
from scoregate_processor.cli.drift_options import Grouping, add_grouping_options
from scoregate_processor.cli.times import TIME_TYPE
from scoregate_processor.report.text import format_count
from scoregate_processor.runtime.progress import show_progress
from scoregate_schemas.errors import InputError

if TYPE_CHECKING:
    from scoregate_processor.stats.comparison import Comparison
    from scoregate_processor.stats.summary import SegmentStatistics
    from scoregate_processor.storage.terms import Term

_OUTCOME_PARAMETERS = ("outcome", "reason", "action", "delivered", "changed")


@click.command("stats")
@db_option
@archive_option
@click.option("--since", type=TIME_TYPE, help="The event's time: a time, a date, or an age.")
@click.option("--until", type=TIME_TYPE, help="Up to but not including this time.")
@click.option("--outcome", type=click.Choice(["allow", "block", "fallback"]))
@click.option("--reason", help="A reason code, or the name of a failed assertion in any mode.")
@click.option("--policy-name", "--policy", "policy", help="NAME, NAME@VERSION or fingerprint.")
@click.option("--model-name", "--model", "model", help="The model as the request named it.")
@metadata_option
@add_grouping_options
@click.option(
    "--fail-on-drift", is_flag=True, help="Exit 2 if a group has drifted, or none was compared."
)
@click.option("--limit", type=click.IntRange(1), default=50, help="The table's number of rows.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object, with every group.")
def print_statistics(
    db: str,
    archive_url: str | None,
    since: datetime | None,
    until: datetime | None,
    metadata: tuple[str, ...],
    grouping: Grouping,
    fail_on_drift: bool,
    limit: int,
    as_json: bool,
    **fields: str | None,
) -> None:
    """Print counts, stop rates and score percentiles by segment, and their change.

    It covers the live decisions, by the event's own time. --by defaults to response_model.

    \b
    Example:
      scoregate audit stats --by response_model,metadata.tenant --since 24h
      scoregate audit stats --by response_model,metadata.tenant --compare 7d --fail-on-drift
    """
    from scoregate_processor.audit.display import format_json
    from scoregate_processor.stats.comparison import compare_periods
    from scoregate_processor.stats.json_output import encode_statistics
    from scoregate_processor.stats.summary import SegmentStatistics
    from scoregate_processor.stats.text_output import (
        describe_drift,
        describe_missing_keys,
        describe_result,
    )
    from scoregate_processor.storage.terms import parse_terms

    validate_time_range(since, until)
    if fail_on_drift and not grouping.period:
        raise InputError("--fail-on-drift needs --compare")
    reject_outcome_filters(grouping)
    statistics = SegmentStatistics(grouping.keys, grouping.build_time_range(since, until))
    _add_decisions(statistics, db, archive_url, parse_terms(metadata, "--metadata", **fields))
    comparison = compare_periods(statistics, grouping.criteria) if grouping.period else None
    if as_json:
        click.echo(format_json(encode_statistics(statistics, comparison)))
    elif statistics.groups:
        _print_table(statistics, comparison, limit)
    if comparison:
        click.echo(describe_result(statistics, comparison), err=True)
        for group, changes in describe_drift(statistics, comparison):
            click.echo("\n    ".join([f"  {group}", *changes]), err=True)
        if fail_on_drift and (
            comparison.list_drifted_segments() or comparison.describe_missing_data()
        ):
            sys.exit(2)
    elif not statistics.groups:
        click.echo("No decision matches.", err=True)
    elif warning := describe_missing_keys(statistics):
        click.echo(warning, err=True)


def reject_outcome_filters(grouping: Grouping) -> None:
    """They would also select a stop rate's denominator, so that it could not change."""
    parameters = click.get_current_context().params
    for name in _OUTCOME_PARAMETERS:
        if grouping.period and parameters.get(name):
            raise InputError(
                f"--{name} cannot be used with --compare: it selects decisions by their result, "
                "so a stop rate would not show the change"
            )


def _add_decisions(
    statistics: SegmentStatistics, db: str, archive_url: str | None, terms: frozenset[Term]
) -> None:
    with show_progress("Reading") as report_progress:
        if archive := select_archive(archive_url):
            from scoregate_processor.archive.stats_query import add_archived_decisions

            add_archived_decisions(statistics, archive, terms, report_progress)
            return
        from scoregate_processor.audit.schema_version import open_database
        from scoregate_processor.audit.stats_query import add_database_decisions

        with open_database(db) as database:
            add_database_decisions(statistics, database, terms, report_progress)


def _print_table(statistics: SegmentStatistics, comparison: Comparison | None, limit: int) -> None:
    from scoregate_processor.audit.display import format_table
    from scoregate_processor.stats import text_output

    if comparison:
        segments = dict.fromkeys(comparison.list_drifted_segments() + statistics.list_segments())
        table = text_output.build_comparison_table(statistics, comparison, [*segments][:limit])
        notes = [text_output.describe_periods(statistics)]
    else:
        table = text_output.build_summary_table(statistics, statistics.list_segments()[:limit])
        notes = list(text_output.describe_percentiles(statistics))
    if len(statistics.groups) > limit:
        group_count = format_count(len(statistics.groups))
        notes.append(f"These are {limit} of {group_count} groups; --limit or --json gives more.")
    rows = [list(map(str.upper, table.headings)), *table.rows]
    click.echo("\n".join(format_table(rows, max_width=sys.maxsize)))  # the values are shortened
    if notes:
        click.echo("\n".join(["", *notes]), err=True)
