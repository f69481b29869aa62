import sys

import click

from scoregate_processor.cli.options import add_kafka_options
from scoregate_processor.kafka.config import TOPIC_KINDS, Cluster, TopicKind


@click.command("tail")
@click.option("--topic", type=click.Choice(TOPIC_KINDS), default="decisions")
@click.option("--from-start", is_flag=True, help="Begin at the oldest record, not the next one.")
@click.option("--count", type=click.IntRange(0), help="Stop after this many records.")
@click.option("--to-end", is_flag=True, help="Stop at the current end of the topic.")
@add_kafka_options
def command(
    topic: TopicKind, from_start: bool, count: int | None, to_end: bool, cluster: Cluster
) -> None:
    """Print a topic as JSON Lines. It moves no group's offsets.

    \b
    Example:
      scoregate tail --topic dead-letters --from-start --to-end
    """
    from scoregate_processor.kafka.tail import print_topic
    from scoregate_processor.runtime.logs import configure_logging
    from scoregate_processor.runtime.loop import run_service, run_until_stopped

    configure_logging(style="text")
    run_service(
        lambda stop_event: run_until_stopped(
            stop_event, print_topic(cluster, topic, from_start, to_end, count, sys.stdout.buffer)
        )
    )
