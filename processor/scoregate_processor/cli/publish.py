import sys
from io import BufferedIOBase

import click

from scoregate_processor.cli.options import add_kafka_options
from scoregate_processor.kafka.config import Cluster


@click.command("publish")
@click.argument("file", type=click.File("rb"), default="-")
@add_kafka_options
def command(file: BufferedIOBase, cluster: Cluster) -> None:
    """Send events from a file to the responses topic.

    FILE, or stdin, holds one event per line. Credentials are removed first. An invalid event is
    reported on stderr and skipped, the others are sent, and the exit code is 2.

    \b
    Example:
      scoregate publish events.jsonl
    """
    from scoregate_processor.kafka.publish import publish_events
    from scoregate_processor.runtime.logs import configure_logging
    from scoregate_processor.runtime.loop import run_coroutine
    from scoregate_schemas.jsonl import read_lines

    configure_logging(style="text")
    result = run_coroutine(
        publish_events(cluster, read_lines(file), lambda message: click.echo(message, err=True))
    )
    topic = cluster.get_topic("responses")
    suffix = f"; {result.invalid_count} invalid left out" if result.invalid_count else ""
    click.echo(f"Published {result.published_count} to {topic}{suffix}.", err=True)
    sys.exit(2 if result.invalid_count else 0)
