import sys
from typing import TYPE_CHECKING

import click

from scoregate_processor.cli.archive_options import archive_option, select_archive
from scoregate_processor.cli.audit_messages import track_progress, warn_of_incomplete_replay
from scoregate_processor.cli.audit_options import add_filter_options, db_option, open_reader
from scoregate_processor.report.text import format_quantity
from scoregate_schemas.errors import InputError, ScoregateError

if TYPE_CHECKING:
    from scoregate_processor.audit.search import DecisionFilter


@click.command("export")
@db_option
@archive_option
@add_filter_options
@click.option("--format", "output_format", type=click.Choice(["jsonl", "csv"]), default="jsonl")
@click.option(
    "--allow-incomplete",
    is_flag=True,
    help="Succeed even if the sink has not reached --until, or --events are missing.",
)
@click.option("--labelled", is_flag=True, help="Print the labelled events, each with its label.")
# Not SCOREGATE_EVENTS, which a host may set for `archive sink`.
@click.option(
    "--export-events",
    "--events",
    "events",
    is_flag=True,
    help="With --archive, print the decisions' events, with their prompts and answers.",
)
def export_decisions(
    db: str,
    archive_url: str | None,
    decision_filter: DecisionFilter,
    output_format: str,
    allow_incomplete: bool,
    labelled: bool,
    events: bool,
) -> None:
    """Print decisions, oldest first: as they were published, or as CSV.

    With --until, it fails unless the sink has stored everything up to that time.

    \b
    Example:
      scoregate audit export --since 2027-01-01 --format csv > decisions.csv
      scoregate audit export --labelled > regression.jsonl
      scoregate audit export --archive s3://audit/scoregate --outcome block --events > events.jsonl
    """
    from scoregate_processor.audit.export import write_csv, write_jsonl

    is_csv = output_format == "csv"
    if events and (is_csv or labelled):
        raise InputError("--events cannot be used with --format csv or --labelled")
    if events:
        _export_archived_events(archive_url, decision_filter, allow_incomplete)
        return
    if labelled:
        if is_csv or decision_filter.replay_id is not None:
            raise InputError("--labelled cannot be used with --format csv or --replay")
        if select_archive(archive_url):
            raise InputError("--labelled needs --db: the archive holds no labels")
        _export_labelled_events(db, decision_filter)
        return
    with open_reader(db, archive_url) as reader:
        if decision_filter.until and not allow_incomplete:
            kinds = ["decisions", "receipts"] if decision_filter.replay_id is None else ["replays"]
            reader.wait_for_watermarks(kinds, decision_filter.until)
        rows = reader.find_decisions(decision_filter, has_receipts=is_csv)
        warn_of_incomplete_replay(reader, decision_filter)
        write_rows = write_csv if is_csv else write_jsonl
        write_rows(track_progress("Exporting", rows, sys.stdout.isatty()), sys.stdout.buffer)


def _export_archived_events(
    archive_url: str | None, decision_filter: DecisionFilter, allow_incomplete: bool
) -> None:
    if not (archive := select_archive(archive_url)):
        raise InputError("--events needs --archive: the database holds only the --labelled events")
    from scoregate_processor.audit.archive_reader import ArchiveReader
    from scoregate_processor.audit.export import write_events

    reader = ArchiveReader(archive)
    if decision_filter.until and not allow_incomplete:
        reader.wait_for_watermarks(["decisions", "receipts", "responses"], decision_filter.until)
    events = track_progress("Exporting", reader.find_events(decision_filter), sys.stdout.isatty())
    missing_count, invalid_count = write_events(events, sys.stdout.buffer)
    sys.stdout.flush()
    if invalid_count:
        click.echo(f"Left out {format_quantity(invalid_count, 'event')} of invalid JSON.", err=True)
    if missing_count:
        message = f"no archived event for {format_quantity(missing_count, 'decision')}"
        if not allow_incomplete:
            raise ScoregateError(
                f"there is {message}: pruned, not stored yet, or the sink ran without --events. "
                "The other events were exported; --allow-incomplete accepts that"
            )
        click.echo(f"There is {message}.", err=True)


def _export_labelled_events(db: str, decision_filter: DecisionFilter) -> None:
    from scoregate_processor.audit.export import write_labelled_events
    from scoregate_processor.audit.label_store import find_labelled_events
    from scoregate_processor.audit.schema_version import open_database

    with open_database(db, needs_current_schema=True) as database:
        rows = find_labelled_events(database, decision_filter)
        if skipped_count := write_labelled_events(rows, sys.stdout.buffer):
            skipped = format_quantity(skipped_count, "label")
            click.echo(f"Left out {skipped} with no stored exchange.", err=True)
