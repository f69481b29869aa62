import sys
from contextlib import closing
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from scoregate_processor.cli import (
    audit_export,
    audit_label,
    audit_prune,
    audit_report,
    audit_stats,
)
from scoregate_processor.cli.archive_options import archive_option
from scoregate_processor.cli.audit_messages import warn_of_incomplete_replay
from scoregate_processor.cli.audit_options import (
    add_filter_options,
    db_option,
    open_reader,
    validate_time_range,
)
from scoregate_processor.cli.options import ServiceOptions, add_kafka_options, add_service_options
from scoregate_processor.cli.times import TIME_TYPE
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.report.text import escape_unprintable
from scoregate_schemas.errors import ScoregateError

if TYPE_CHECKING:
    from scoregate_processor.audit.search import DecisionFilter

__all__ = ["command", "db_option"]


@click.group("audit")
def command() -> None:
    """Store every decision in SQLite or PostgreSQL, and query them.

    \b
    Example:
      scoregate audit sink &
      scoregate audit list --outcome block --since 24h
    """


command.add_command(audit_export.export_decisions)
command.add_command(audit_label.command)
command.add_command(audit_prune.prune_decisions)
command.add_command(audit_prune.list_prunes)
command.add_command(audit_report.write_report)
command.add_command(audit_stats.print_statistics)


@command.command("sink")
@db_option
# Not SCOREGATE_GROUP: if that is set for the workers, it would put the sink in their group.
@click.option("--audit-group", "--group", "group", show_default="PREFIX.audit")
@add_service_options
@add_kafka_options
def run_sink(db: str, group: str | None, service: ServiceOptions, cluster: Cluster) -> None:
    """Store decisions, receipts, replays and policies, until stopped.

    It creates and migrates the tables, and retries during an outage. SIGTERM drains and exits 0.

    \b
    Example:
      scoregate audit sink --db postgresql://audit@db.internal/scoregate --metrics-port 9102
    """
    from scoregate_processor.audit.sink import DatabaseStore
    from scoregate_processor.runtime.loop import run_service
    from scoregate_processor.storage.service import SinkService

    sink_service = SinkService(cluster, DatabaseStore(db), group)
    metrics_socket = service.bind_metrics_socket()
    run_service(lambda stop_event: sink_service.store_records(stop_event, metrics_socket))


@command.command("migrate")
@db_option
def migrate_database(db: str) -> None:
    """Create or migrate the tables, as the sink does when it starts. It needs no Kafka.

    \b
    Example:
      scoregate audit migrate --db postgresql://owner@db.internal/scoregate
    """
    from scoregate_processor.audit.database import Database
    from scoregate_processor.audit.schema_version import migrate_schema
    from scoregate_processor.audit.tables import SCHEMA_VERSION

    with closing(Database(db)) as database:
        migrate_schema(database)
    click.echo(f"{database.name} has schema version {SCHEMA_VERSION}.")


@command.command("list")
@db_option
@archive_option
@add_filter_options
@click.option("--limit", type=click.IntRange(1, 100_000), default=50)
@click.option("--json", "as_json", is_flag=True, help="Each decision as published, one per line.")
def list_decisions(
    db: str, archive_url: str | None, decision_filter: DecisionFilter, limit: int, as_json: bool
) -> None:
    """List decisions, newest first.

    \b
    Example:
      scoregate audit list --outcome block --since 24h --metadata tenant=acme
    """
    from scoregate_processor.audit.explain import format_listing
    from scoregate_processor.audit.export import write_jsonl
    from scoregate_processor.audit.search import PAGE_ROW_COUNT

    is_filtered_after_query = decision_filter.delivered or decision_filter.is_changed
    page_row_count = PAGE_ROW_COUNT if is_filtered_after_query else min(limit + 1, PAGE_ROW_COUNT)
    with open_reader(db, archive_url) as reader:
        matches = reader.find_decisions(
            decision_filter, is_newest_first=True, page_row_count=page_row_count
        )
        warn_of_incomplete_replay(reader, decision_filter)
        rows = list(islice(matches, limit + 1))
    if as_json:
        write_jsonl(rows[:limit], sys.stdout.buffer)
    elif rows:
        entries = (row.parse_entry() for row in rows[:limit])
        click.echo("\n".join(format_listing(entries, decision_filter.replay_id is not None)))
    sys.stdout.flush()
    if not rows:
        click.echo("No decision matches.", err=True)
    elif len(rows) > limit:
        click.echo(f"These are the newest {limit}; --limit or `audit export` gives more.", err=True)


@command.command("show")
@click.argument("event_id")
@db_option
@archive_option
@click.option(
    "--since", type=TIME_TYPE, help="With --archive, search from this time: it is faster."
)
@click.option("--until", type=TIME_TYPE, help="With --archive, search up to this time.")
@click.option("--exchange", is_flag=True, help="Print the prompt and the answer.")
@click.option("--rules", is_flag=True, help="Print the policies that made these decisions.")
@add_kafka_options
def show_event(
    event_id: str,
    db: str,
    archive_url: str | None,
    since: datetime | None,
    until: datetime | None,
    exchange: bool,
    rules: bool,
    cluster: Cluster,
) -> None:
    """Explain what was decided about one event, and what its caller got.

    EVENT_ID may also be the provider's response id, a decision id, or a unique prefix of an id.

    \b
    Example:
      scoregate audit show 7f3c9a1e --exchange --rules
    """
    from scoregate_processor.audit.explain import format_history
    from scoregate_processor.audit.history import fetch_history
    from scoregate_schemas.codec import replace_lone_surrogates

    validate_time_range(since, until)
    brokers_source = click.get_current_context().get_parameter_source("brokers")
    has_brokers = brokers_source != ParameterSource.DEFAULT
    with open_reader(
        db, archive_url, since=since, until=until, can_use_kafka=has_brokers
    ) as reader:
        history = fetch_history(reader, replace_lone_surrogates(event_id))
        exchange_lines, error_message = {}, None
        for decision in (history.decisions or history.replays[:1]) if exchange else ():
            from scoregate_processor.audit.exchange_view import format_exchange
            from scoregate_schemas import read_event

            try:
                event = read_event(reader.load_event(decision, cluster))
                exchange_lines[decision.decision_id] = list(format_exchange(event, decision))
            except ScoregateError as error:
                error_message = escape_unprintable(str(error))
    click.echo("\n".join(format_history(history, exchange_lines, rules)))
    if archive_url and (since or until) and not history.decisions:
        click.echo("Its decision may be outside --since and --until.", err=True)
    if error_message:
        raise ScoregateError(f"cannot show the exchange: {error_message}")
