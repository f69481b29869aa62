from pathlib import Path

import click


@click.command("demo")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    default="scoregate-demo-replay.html",
    help="Where the replay report goes.",
)
def command(report: Path) -> None:
    """See it all work on a local Kafka, with sample traffic.

    The first run downloads Apache Kafka (45 MB). Nothing is left running.

    \b
    Example:
      scoregate demo
    """
    from scoregate_processor.local.demo import run_demo

    run_demo(report)
