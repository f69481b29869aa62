import click

from scoregate_processor.cli.archive_options import open_archive
from scoregate_processor.cli.options import ServiceOptions, add_kafka_options, add_service_options
from scoregate_processor.kafka.config import Cluster


@click.group("archive")
def command() -> None:
    """Keep decisions and events in Delta tables, in a directory or on S3.

    The `audit` commands, `replay` and `calibrate` read them with --archive URL.

    \b
    Example:
      scoregate archive sink --archive ./archive --events &
      scoregate audit stats --archive ./archive --by response_model
    """


@command.command("sink")
@click.option(
    "--archive", "url", metavar="URL", required=True, help="A directory, or s3://BUCKET/PREFIX."
)
@click.option("--events", is_flag=True, help="Also store the events: every prompt and answer.")
@click.option(
    "--flush-interval",
    type=click.FloatRange(0.01, 3600),
    default=60,
    metavar="SECONDS",
    help="The longest time that a record waits for its batch.",
)
# Not SCOREGATE_GROUP: if that is set for the workers, it would put the sink in their group.
@click.option("--archive-group", "--group", "group", show_default="PREFIX.archive.ID")
@add_service_options
@add_kafka_options
def run_sink(
    url: str,
    events: bool,
    flush_interval: float,
    group: str | None,
    service: ServiceOptions,
    cluster: Cluster,
) -> None:
    """Store decisions, receipts and policies, each once, until stopped.

    It creates the tables, compacts them, and retries during an outage. SIGTERM flushes and exits 0.
    S3's endpoint, region and credentials come from the AWS_* variables.

    \b
    Example:
      scoregate archive sink --archive s3://llm-audit/scoregate --events --metrics-port 9103
    """
    archive = open_archive(url)
    from scoregate_processor.archive.sink import ArchiveStore
    from scoregate_processor.runtime.loop import run_service
    from scoregate_processor.storage.service import SinkService

    sink_service = SinkService(cluster, ArchiveStore(archive, events, flush_interval), group)
    metrics_socket = service.bind_metrics_socket()
    run_service(lambda stop_event: sink_service.store_records(stop_event, metrics_socket))
