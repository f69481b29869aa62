from functools import partial
from pathlib import Path

import click

from scoregate_processor.cli.audit_options import db_option
from scoregate_processor.cli.options import (
    PORT_TYPE,
    ServiceOptions,
    add_kafka_options,
    add_service_options,
)
from scoregate_processor.kafka.config import Cluster
from scoregate_schemas.errors import InputError


@click.command("review")
@db_option
@click.option("--port", type=PORT_TYPE, default=8085, help="0 takes a free one.")
@click.option(
    "--token-file",
    type=click.Path(path_type=Path),
    help="The token that reviewers sign in with. It is required off loopback.",
)
@click.option(
    "--allowed-host",
    "allowed_hosts",
    metavar="NAME",
    multiple=True,
    help="A DNS name under which the page is opened. Repeatable. It needs --token-file.",
)
@add_service_options
@add_kafka_options
def command(
    db: str,
    port: int,
    token_file: Path | None,
    allowed_hosts: tuple[str, ...],
    service: ServiceOptions,
    cluster: Cluster,
) -> None:
    """Serve a page on which people read decisions, and label their answers as good or bad.

    It reads decisions from the audit database, and unlabelled exchanges from Kafka.

    \b
    Example:
      scoregate review --db sqlite:///scoregate-audit.db
    """
    from scoregate_processor.audit.schema_version import open_database
    from scoregate_processor.review.access import AccessPolicy
    from scoregate_processor.review.app import ReviewApp
    from scoregate_processor.review.service import serve_review
    from scoregate_processor.runtime.http import bind_socket, is_loopback_host
    from scoregate_processor.runtime.loop import run_service
    from scoregate_processor.runtime.tokens import read_token_file

    if token_file is None and (allowed_hosts or not is_loopback_host(service.host)):
        option = "--allowed-host" if allowed_hosts else f"--host {service.host}"
        raise InputError(f"{option} needs --token-file, because the page shows prompts and answers")
    for name in allowed_hosts:
        if ":" in name or "/" in name:
            raise InputError(f"--allowed-host must be a name with no scheme or port, got {name!r}")
    token = None if token_file is None else read_token_file("--token-file", token_file)
    access = AccessPolicy(token, frozenset(map(str.lower, allowed_hosts)))
    with open_database(db, needs_current_schema=True) as database:
        app = ReviewApp(database, cluster, access)
        sockets = bind_socket(service.host, port), service.bind_metrics_socket()
        run_service(partial(serve_review, app, *sockets))
