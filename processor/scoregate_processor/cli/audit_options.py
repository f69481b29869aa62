"""The options that several `audit` commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from scoregate_processor.cli.archive_options import select_archive
from scoregate_processor.cli.options import Command
from scoregate_processor.cli.times import TIME_TYPE
from scoregate_schemas.errors import InputError

if TYPE_CHECKING:
    from scoregate_processor.audit.reader import AuditReader

db_option = click.option(
    "--db",
    metavar="URL",
    default="sqlite:///scoregate-audit.db",
    help="sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE.",
)
metadata_option = click.option(
    "--metadata",
    metavar="KEY=VALUE",
    multiple=True,
    help="Or a JSON object. If it is repeated, all must match.",
)


@contextmanager
def open_reader(db: str, archive_url: str | None, **archive_options: Any) -> Iterator[AuditReader]:
    """Open the store that `--db` and `--archive` select. See `ArchiveReader` for the options."""
    if archive := select_archive(archive_url):
        from scoregate_processor.audit.archive_reader import ArchiveReader

        yield ArchiveReader(archive, **archive_options)
        return
    from scoregate_processor.audit.database_reader import DatabaseReader
    from scoregate_processor.audit.schema_version import open_database

    with open_database(db) as database:
        yield DatabaseReader(database)


def validate_time_range(since: datetime | None, until: datetime | None) -> None:
    if since and until and since >= until:
        raise InputError("--since must be earlier than --until")


def add_filter_options(command: Command) -> Command:
    """Add the filter options, and pass them to `command` as `decision_filter`."""

    # An option's first name determines its variable, and SCOREGATE_POLICY and SCOREGATE_MODEL
    # have other meanings.
    @click.option("--since", type=TIME_TYPE, help="A time, a date, or an age such as 24h.")
    @click.option("--until", type=TIME_TYPE, help="Up to but not including this time.")
    @click.option("--outcome", type=click.Choice(["allow", "block", "fallback"]))
    @click.option(
        "--action",
        type=click.Choice(["retry", "mask"]),
        help="The blocks that asked for a retry, or the fallbacks that masked.",
    )
    @click.option(
        "--delivered",
        type=click.Choice(["answer", "masked", "fallback", "partial", "nothing"]),
        help="What the caller got. After a timeout, it can differ from the outcome.",
    )
    @click.option("--reason", help="A reason code, or the name of a failed assertion in any mode.")
    @click.option("--policy-name", "--policy", "policy", help="NAME, NAME@VERSION or fingerprint.")
    @click.option("--model-name", "--model", "model", help="The model as the request named it.")
    @metadata_option
    @click.option(
        "--replay", metavar="ID", help="That replay's or shadow's decisions, not the live ones."
    )
    @click.option(
        "--changed", is_flag=True, help="With --replay: those that differ from the live one."
    )
    @wraps(command)
    def invoke_with_filter(
        since: datetime | None,
        until: datetime | None,
        replay: str | None,
        changed: bool,
        **options: Any,
    ) -> Any:
        from scoregate_processor.audit.search import DecisionFilter
        from scoregate_processor.storage.terms import parse_terms
        from scoregate_schemas.codec import replace_lone_surrogates

        validate_time_range(since, until)
        if (delivered := options.pop("delivered")) and replay is not None:
            raise InputError("--delivered cannot be used with --replay: a replay delivers nothing")
        if changed and replay is None:
            raise InputError("--changed needs --replay")
        fields = {
            name: options.pop(name) for name in ("outcome", "action", "reason", "policy", "model")
        }
        terms = parse_terms(options.pop("metadata"), **fields)
        replay_id = replay and replace_lone_surrogates(replay)
        decision_filter = DecisionFilter(since, until, terms, delivered, replay_id, changed)
        return command(decision_filter=decision_filter, **options)

    return invoke_with_filter
