from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from scoregate_processor.cli.archive_options import archive_option, select_archive
from scoregate_processor.cli.audit_options import db_option, metadata_option
from scoregate_processor.cli.times import TIME_TYPE
from scoregate_processor.report.text import (
    format_count,
    format_timestamp,
)
from scoregate_processor.runtime.progress import show_progress
from scoregate_schemas.errors import InputError

if TYPE_CHECKING:
    from scoregate_processor.archive.store import Archive
    from scoregate_processor.storage.terms import Term

_MIN_UNCONFIRMED_AGE = timedelta(days=1)
_UNINDEXED_WARNING = (
    "The {} holds decisions of scorer 0.1. They lack the request's own user, "
    "safety_identifier and metadata, so --metadata cannot match them by those fields."
)


@click.command("prune")
@db_option
@archive_option
@click.option(
    "--before", type=TIME_TYPE, help="Decided before this time, date, or age such as 90d."
)
@metadata_option
@click.option("--keep-labelled", is_flag=True, help="With --before alone: keep labelled answers.")
@click.option("--dry-run", is_flag=True, help="Count, and delete nothing.")
@click.option("--yes", is_flag=True, help="Accept a --before that is less than a day ago.")
def prune_decisions(
    db: str,
    archive_url: str | None,
    before: datetime | None,
    metadata: tuple[str, ...],
    keep_labelled: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Delete decisions by age or by metadata, with their replays, receipts, labels and events.

    After --metadata, the sink never stores those events again, but it stores later ones. Kafka
    keeps its own copies until the topics' retention removes them.

    \b
    Example:
      scoregate audit prune --before 90d
      scoregate audit prune --metadata user=4711 --dry-run
    """
    from scoregate_processor.storage.terms import parse_terms

    if before is None and not metadata:
        raise InputError("say what to delete: --before, --metadata or both")
    if keep_labelled and metadata:
        raise InputError("--keep-labelled cannot be used with --metadata: an erasure keeps nothing")
    if before and before > datetime.now(UTC) - _MIN_UNCONFIRMED_AGE and not (yes or dry_run):
        raise InputError(
            f"--before is {format_timestamp(before)}, which is less than a day ago or in the "
            "future (in an age, m means minutes; six months is 180d). Pass --yes to delete the "
            "decisions before it, or --dry-run to count them"
        )
    terms, archive = parse_terms(metadata), select_archive(archive_url)
    if archive and keep_labelled:
        raise InputError("--keep-labelled cannot be used with --archive, which holds no labels")
    if archive:
        summary = _prune_archive(archive, before, terms, dry_run)
    else:
        summary = _prune_database(db, before, terms, keep_labelled, dry_run)
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {summary}.")
    db_source = click.get_current_context().get_parameter_source("db")
    if archive_url and not archive:
        click.echo("The archive is unchanged: prune it with --archive.", err=True)
    elif archive and db_source == ParameterSource.ENVIRONMENT:
        click.echo("The database is unchanged: prune it with --db.", err=True)


def _prune_archive(
    archive: Archive, before: datetime | None, terms: frozenset[Term], dry_run: bool
) -> str:
    from scoregate_processor.archive.prune import ArchivePruner, has_unindexed_requests

    with show_progress("Counting" if dry_run else "Deleting") as report_progress:
        pruner = ArchivePruner(archive, before, terms, report_progress)
        counts = pruner.count_rows() if dry_run else pruner.delete_rows()
    if terms and has_unindexed_requests(archive):
        click.echo(_UNINDEXED_WARNING.format("archive"), err=True)
    names = "decisions", "receipts", "events"
    return ", ".join(f"{name}: {format_count(counts[name])}" for name in names)


def _prune_database(
    db: str, before: datetime | None, terms: frozenset[Term], keep_labelled: bool, dry_run: bool
) -> str:
    from scoregate_processor.audit.prune import Pruner, has_unindexed_requests
    from scoregate_processor.audit.schema_version import open_database

    with (
        open_database(db, needs_current_schema=keep_labelled or not dry_run) as database,
        show_progress("Counting" if dry_run else "Deleting") as report_progress,
    ):
        pruner = Pruner(database, before, terms, report_progress, keep_labelled)
        counts = pruner.count_rows() if dry_run else pruner.delete_rows()
        should_warn = bool(terms) and has_unindexed_requests(database)
    if should_warn:
        click.echo(_UNINDEXED_WARNING.format("database"), err=True)
    label_count = counts["label_count"]
    return (
        f"decisions: {format_count(counts['decision_count'])}, "
        f"replayed decisions: {format_count(counts['replay_count'])}, "
        f"receipts: {format_count(counts['receipt_count'])}"
        + (f", labelled exchanges: {format_count(label_count)}" if label_count else "")
    )


@click.command("prunes")
@db_option
@archive_option
def list_prunes(db: str, archive_url: str | None) -> None:
    """List the runs of `prune`, with their conditions and counts but no erased value.

    \b
    Example:
      scoregate audit prunes
    """
    from scoregate_processor.audit.prune_log import format_archive_prune_log, format_prune_log
    from scoregate_processor.audit.schema_version import open_database

    if archive := select_archive(archive_url):
        from scoregate_processor.archive.prune import fetch_prune_runs

        click.echo("\n".join(format_archive_prune_log(fetch_prune_runs(archive))))
        return
    with open_database(db, needs_current_schema=True) as database:
        click.echo("\n".join(format_prune_log(database)))
