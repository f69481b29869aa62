from pathlib import Path
from typing import Literal

import click

from scoregate_processor.cli.options import (
    PORT_TYPE,
    ServiceOptions,
    add_kafka_options,
    add_service_options,
    add_stream_mode_option,
)
from scoregate_processor.kafka.config import Cluster

_MIB = 2**20
_SECONDS = click.FloatRange(0.1, 86_400)


@click.command("gateway")
@click.option(
    "--upstream", metavar="URL", help="The provider's base URL. Without it, only /v1/check works."
)
@click.option(
    "--check-token-file",
    type=click.Path(path_type=Path, readable=False),
    help="Holds the bearer token for /v1/check, which is otherwise open only on loopback.",
)
@click.option("--port", type=PORT_TYPE, default=8080)
@click.option("--timeout", type=float, default=20, help="Seconds to wait for a decision.")
@click.option(
    "--on-timeout",
    type=click.Choice(["block", "allow"]),
    default="block",
    help="What happens to an answer with no decision.",
)
@click.option("--observe", is_flag=True, help="Publish each answer, and release it at once.")
@add_stream_mode_option
@click.option("--expect-policy", metavar="NAME", help="Refuse decisions of any other pack.name.")
@click.option(
    "--policy-header",
    metavar="NAME",
    help="This header names the policy. A trusted proxy must set it.",
)
@click.option(
    "--metadata-header",
    multiple=True,
    metavar="NAME",
    help="Copy this header into the event's metadata; can be repeated.",
)
@click.option(
    "--reply-partition",
    type=click.IntRange(0),
    show_default="one at random",
    help="The partition of the decisions topic to read.",
)
@click.option(
    "--max-requests",
    type=click.IntRange(1),
    default=4096,
    help="The most requests in flight at once.",
)
@click.option(
    "--max-body-mib",
    type=click.IntRange(1),
    default=8,
    help="The largest body; four times that with images, audio or files.",
)
@click.option(
    "--max-held-mib",
    type=click.IntRange(1),
    default=256,
    help="The memory for the bodies and streams of all requests.",
)
@click.option(
    "--body-timeout",
    type=_SECONDS,
    default=20,
    help="Seconds that a caller may stall while it sends or receives a body.",
)
@click.option(
    "--keep-alive-after",
    type=_SECONDS,
    default=30,
    help="Seconds after which a buffered stream gets its headers and keep-alives.",
)
@add_service_options
@add_kafka_options
def command(
    upstream: str | None,
    check_token_file: Path | None,
    port: int,
    timeout: float,
    on_timeout: Literal["block", "allow"],
    observe: bool,
    stream_mode: str,
    expect_policy: str | None,
    policy_header: str | None,
    metadata_header: tuple[str, ...],
    reply_partition: int | None,
    max_requests: int,
    max_body_mib: int,
    max_held_mib: int,
    body_timeout: float,
    keep_alive_after: float,
    service: ServiceOptions,
    cluster: Cluster,
) -> None:
    """Proxy OpenAI, Anthropic or Gemini, and release only checked answers.

    \b
    Example:
      scoregate gateway --upstream https://api.openai.com/v1 --port 8080
    """
    from prometheus_client import REGISTRY

    from scoregate_processor.client.admission_controller import AdmissionLimits
    from scoregate_processor.client.client_metrics import ClientMetrics
    from scoregate_processor.client.decision_client import DecisionClient
    from scoregate_processor.gateway.config import GatewayConfig
    from scoregate_processor.gateway.service import Gateway
    from scoregate_processor.runtime.http import bind_socket, is_loopback_host
    from scoregate_processor.runtime.loop import run_service
    from scoregate_processor.runtime.tokens import read_token_file

    check_token = (
        read_token_file("--check-token-file", check_token_file) if check_token_file else None
    )
    config = GatewayConfig(
        upstream_url=upstream,
        check_token=check_token,
        is_on_loopback=is_loopback_host(service.host),
        is_observing=observe,
        is_incremental=stream_mode == "incremental" and not observe,
        metadata_headers=[
            name.strip().lower() for names in metadata_header for name in names.split(",")
        ],
        policy_header=policy_header and policy_header.strip().lower(),
        max_body_bytes=max_body_mib * _MIB,
        body_timeout_seconds=body_timeout,
        keep_alive_delay_seconds=keep_alive_after,
    )
    client = DecisionClient(
        cluster,
        timeout=timeout,
        on_timeout=on_timeout,
        expect_policy=expect_policy,
        reply_partition=reply_partition,
        # A gateway that releases answers without Kafka must also start without it.
        wait_for_kafka=not observe and on_timeout == "block",
        admission_limits=AdmissionLimits(max_requests, max_held_mib * _MIB),
        metrics=ClientMetrics(REGISTRY),
    )
    gateway = Gateway(config, client)
    api_socket, metrics_socket = bind_socket(service.host, port), service.bind_metrics_socket()
    run_service(lambda stop_event: gateway.serve_requests(stop_event, api_socket, metrics_socket))
