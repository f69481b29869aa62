from pathlib import Path

import click

from scoregate_processor.cli.options import exit_on_interrupt


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=9092,
    help="The first node's port; the others follow it. 0 picks free ports.",
)
@click.option("--nodes", type=click.IntRange(1, 9), default=1, help="Nodes in the cluster.")
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep topics here across restarts. Without it, they go when the broker stops.",
)
def command(port: int, nodes: int, data_dir: Path | None) -> None:
    """Run Apache Kafka on this machine until stopped.

    It listens on loopback only, and prints its address once it is ready. The first start
    downloads Kafka (45 MB); set SCOREGATE_MAVEN_REPOSITORY to fetch it from a mirror.

    \b
    Example:
      scoregate broker --nodes 3 --data-dir kafka-data
    """
    with exit_on_interrupt():
        from scoregate_processor.local.kafka import LocalKafka

        with LocalKafka(port, nodes, data_dir) as kafka:
            click.echo(kafka.brokers)
            click.echo("Kafka is ready. Ctrl-C stops it.", err=True)
            kafka.wait_for_failure()
