from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from scoregate_processor.cli.audit_options import db_option
from scoregate_processor.cli.options import add_kafka_options
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.report.text import escape_unprintable, format_count, format_quantity
from scoregate_schemas.errors import ScoregateError

if TYPE_CHECKING:
    from scoregate_processor.audit.label_store import LabelName
    from scoregate_processor.labels.reader import Labels


@click.command("label")
@click.argument("identifier", metavar="[ID]", required=False)
@click.argument(
    "label", type=click.Choice(["good", "bad", "none"], case_sensitive=False), required=False
)
@click.option(
    "--file",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    help="CSV or JSON Lines that marks ids as good or bad. Repeatable.",
)
@click.option("--label-column", metavar="NAME", help="The column that holds the labels.")
@click.option("--id-column", metavar="NAME", help="The column that holds the labels' ids.")
@db_option
@add_kafka_options
def command(
    identifier: str | None,
    label: LabelName | Literal["none"] | None,
    paths: tuple[Path, ...],
    label_column: str | None,
    id_column: str | None,
    db: str,
    cluster: Cluster,
) -> None:
    """Mark answers as good or bad, and copy their exchanges from Kafka into the database.

    An ID is an event id, the provider's response id or a decision id. `none` deletes a label and
    its copy of the exchange.

    \b
    Example:
      scoregate audit label chatcmpl-9f2c1 bad
      scoregate audit label --file thumbs.csv
    """
    from scoregate_processor.audit.labelling import label_decisions, unlabel_decision
    from scoregate_processor.audit.schema_version import open_database
    from scoregate_processor.runtime.loop import run_coroutine
    from scoregate_schemas.codec import replace_lone_surrogates

    if (identifier is None, label is None) != (bool(paths), bool(paths)):
        raise click.UsageError("give either an ID and its label, or --file.")
    if (label_column, id_column) != (None, None) and not paths:
        raise click.UsageError("--label-column and --id-column need --file.")
    identifier = replace_lone_surrogates(identifier or "").strip()
    with open_database(db, needs_current_schema=True) as database:
        if label == "none":
            click.echo(
                f"Deleted {format_quantity(unlabel_decision(database, identifier), 'label')}."
            )
            return
        labels_by_id: dict[str, LabelName]
        format_id: Callable[[str], str]
        if label:
            labels_by_id, format_id = {identifier: label}, repr
        else:
            labels = _read_files(paths, label_column, id_column)
            labels_by_id = {
                key: "good" if item.is_good else "bad" for key, item in labels.by_event_id.items()
            }
            format_id = labels.format_id  # a wrong --id-column may hold prompts or answers
        result = run_coroutine(label_decisions(database, cluster, labels_by_id, bool(paths)))
    for note in result.list_notes(format_id):
        click.echo(escape_unprintable(note), err=True)
    if not (counts := result.label_counts):
        raise ScoregateError(f"no label was stored in {database.name}")
    click.echo(
        f"Stored {format_quantity(counts.total(), 'label')}: "
        f"{format_count(counts['good'])} good, {format_count(counts['bad'])} bad."
    )


def _read_files(paths: tuple[Path, ...], label_column: str | None, id_column: str | None) -> Labels:
    from scoregate_processor.labels.reader import read_labels

    labels = read_labels(paths, label_column, id_column)
    for path, columns in labels.columns_by_path.items():
        click.echo(f"Reading {columns.describe_columns()} of {path}.", err=True)
    for note in labels.notes:
        click.echo(note, err=True)
    return labels
