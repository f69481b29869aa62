"""The options and the output that `replay` and `calibrate` share."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import click
from click.core import ParameterSource

from scoregate_processor.cli.archive_options import archive_option, open_archive
from scoregate_processor.cli.audit_options import metadata_option
from scoregate_processor.cli.options import (
    Command,
    add_kafka_options,
    add_policy_options,
    add_tenant_option,
)
from scoregate_processor.cli.times import TIME_TYPE
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.report.text import escape_unprintable

if TYPE_CHECKING:
    from scoregate_processor.labels.reader import Labels
    from scoregate_processor.replay.event_source import EventSelection
    from scoregate_processor.replay.execution import ExecutionOptions
    from scoregate_processor.replay.scoring_job import ScoringJobConfig


class RateType(click.ParamType[float]):
    """A fraction from 0 to 1, written as `0.02` or `2%`."""

    name = "rate"

    def __init__(self, *, allow_bare_one: bool = False) -> None:
        self._allow_bare_one = allow_bare_one

    def convert(self, value: Any, param: click.Parameter | None, ctx: Any) -> float:
        text = str(value).strip()
        rate = click.FLOAT(text.removesuffix("%"), param, ctx) or 0.0
        if text.endswith("%"):
            rate = round(rate / 100, 12)
        elif rate == 1 and not self._allow_bare_one:
            self.fail(f"{value!r} is ambiguous; write 1% or 100%.", param, ctx)
        if not 0 <= rate <= 1:
            self.fail(f"{value!r} is not a fraction from 0 to 1; write 0.02 or 2%.", param, ctx)
        return rate


class PrintableResult(Protocol):
    notes: list[str]

    def to_json(self) -> dict[str, Any]: ...

    def format_lines(self) -> Iterable[str]: ...


@dataclass(frozen=True)
class RescoringOptions:
    job_config: ScoringJobConfig
    selection: EventSelection
    execution: ExecutionOptions
    as_json: bool
    label_paths: tuple[Path, ...]
    label_column: str | None
    id_column: str | None

    def read_labels(self) -> Labels | None:
        from scoregate_processor.labels.reader import read_labels

        if not self.label_paths:
            return None
        return read_labels(self.label_paths, self.label_column, self.id_column)

    def print_result(self, result: PrintableResult) -> None:
        from scoregate_schemas.codec import encode_json

        if self.as_json:
            sys.stdout.buffer.write(encode_json(result.to_json()) + b"\n")
        else:
            click.echo("\n".join(map(escape_unprintable, result.format_lines())))
        sys.stdout.flush()
        for note in result.notes:
            print_message(note)


def print_message(message: str) -> None:
    click.echo(escape_unprintable(message), err=True)


def add_rescoring_options(command: Command) -> Command:
    """Pass a `RescoringOptions` to `command` as its first argument."""

    @add_kafka_options
    @wraps(command)
    def invoke_command(
        policy: Path,
        default_policy: str | None,
        tenant: str | None,
        since: datetime | None,
        until: datetime | None,
        files: tuple[str, ...],
        archive_url: str | None,
        metadata: tuple[str, ...],
        model: str | None,
        sample_rate: float,
        max_workers: int | None,
        scheduler_address: str | None,
        concurrency: int,
        as_json: bool,
        label_paths: tuple[Path, ...],
        label_column: str | None,
        id_column: str | None,
        cluster: Cluster,
        **other_options: Any,
    ) -> Any:
        from scoregate_processor.replay.event_filter import EventFilter
        from scoregate_processor.replay.event_source import EventSelection
        from scoregate_processor.replay.execution import ExecutionOptions
        from scoregate_processor.replay.scoring_job import PolicySnapshot, ScoringJobConfig
        from scoregate_processor.runtime.logs import configure_logging
        from scoregate_processor.storage.terms import parse_terms
        from scoregate_schemas.codec import replace_lone_surrogates
        from scoregate_scorer.policy_source import PolicySource

        if since and until and since >= until:
            raise click.UsageError("--since must be before --until.")
        if not sample_rate:
            raise click.UsageError("--sample must be above 0.")
        if (label_column, id_column) != (None, None) and not label_paths:
            raise click.UsageError("--label-column and --id-column need --labels.")
        if scheduler_address == "":
            raise click.UsageError("--scheduler must be an address such as tcp://HOST:8786.")
        if scheduler_address:
            _validate_cluster_options(files)
        event_filter = EventFilter(parse_terms(metadata), model and replace_lone_surrogates(model))
        configure_logging("warning")
        source = PolicySource.from_path(policy, default_policy, tenant, is_candidate=True)
        job_config = ScoringJobConfig(
            PolicySnapshot.from_source(source), concurrency, event_filter=event_filter
        )
        archive = None if archive_url is None else open_archive(archive_url)
        selection = EventSelection(cluster, files, since, until, sample_rate, archive)
        execution = ExecutionOptions(max_workers, scheduler_address)
        options = RescoringOptions(
            job_config, selection, execution, as_json, label_paths, label_column, id_column
        )
        return command(options, **other_options)

    for add_option in reversed(_OPTIONS):
        add_option(invoke_command)
    return invoke_command


def _validate_cluster_options(files: tuple[str, ...]) -> None:
    if files:
        raise click.UsageError(
            "--scheduler cannot be used with --file: its workers read the topic or --archive."
        )
    # SCOREGATE_WORKERS may be meant for another command.
    source = click.get_current_context().get_parameter_source("max_workers")
    if source == ParameterSource.COMMANDLINE:
        raise click.UsageError("give either --workers, for this machine, or --scheduler.")


_OPTIONS = (
    add_policy_options,
    add_tenant_option,
    click.option("--since", type=TIME_TYPE, help="A time, a date or an age such as 24h."),
    click.option("--until", type=TIME_TYPE, help="The range ends just before this time."),
    click.option(
        "--file",
        "files",
        type=click.Path(exists=True, allow_dash=True),
        multiple=True,
        help="Read JSON Lines events, plain or gzip, from this file or directory instead of the "
        "topic; - is stdin. Repeatable.",
    ),
    archive_option,
    metadata_option,
    # An option's first name determines its variable, and SCOREGATE_MODEL names an NLI model.
    click.option(
        "--model-name",
        "--model",
        "model",
        metavar="NAME",
        help="Only the events whose request or response names this model.",
    ),
    click.option(
        "--sample",
        "sample_rate",
        type=RateType(allow_bare_one=True),
        default=1.0,
        help="Use this fraction of the events, the same ones on every run.",
    ),
    click.option(
        "--workers",
        "max_workers",
        type=click.IntRange(1, 256),
        help="The maximum number of scoring processes, at about 55 MB each.",
        show_default="one per core, up to 3",
    ),
    click.option(
        "--scheduler",
        "scheduler_address",
        metavar="ADDRESS",
        help="Read and score on the Dask cluster at tcp://HOST:PORT or tls://HOST:PORT.",
    ),
    click.option(
        "--concurrency",
        type=click.IntRange(1, 1024),
        default=4,
        help="Concurrent remote calls per endpoint; low, to leave capacity for live grading.",
    ),
    click.option(
        "--labels",
        "label_paths",
        type=click.Path(path_type=Path),
        multiple=True,
        help="CSV or JSON Lines that marks event ids or response ids as good or bad. Repeatable.",
    ),
    click.option("--label-column", metavar="NAME", help="The column that holds the labels."),
    click.option("--id-column", metavar="NAME", help="The column that holds the labels' ids."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
)
