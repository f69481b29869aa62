"""Options that several commands share."""

import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from scoregate_processor.kafka.config import Cluster

Command = Callable[..., Any]

PORT_TYPE = click.IntRange(0, 65535)

_add_policy_path_option = click.option(
    "--policy",
    type=click.Path(path_type=Path),
    default="policy-config.yaml",
    help="The policy file, or a directory of policies.",
)
add_default_policy_option = click.option(
    "--default-policy", metavar="NAME", help="The policy of the events that name none."
)
add_tenant_option = click.option(
    "--tenant",
    metavar="NAME",
    help="Score only the events that name this policy, whatever the candidate's pack.name.",
)
add_stream_mode_option = click.option(
    "--stream-mode",
    type=click.Choice(["buffer", "incremental"]),
    default="buffer",
    help="Release a stream whole, or in checked parts while it is being written.",
)


def add_policy_options(command: Command) -> Command:
    return _add_policy_path_option(add_default_policy_option(command))


class KafkaOption(click.Option):
    """Marks the options that `--help` lists apart from a command's own."""


def add_kafka_options(command: Command) -> Command:
    """Add the Kafka options, and pass them to `command` as its `cluster` argument."""

    @wraps(command)
    def invoke_with_cluster(**arguments: Any) -> Any:
        cluster = Cluster(
            **{setting.name: arguments.pop(setting.name) for setting in fields(Cluster)}
        )
        return command(cluster=cluster, **arguments)

    for setting in reversed(fields(Cluster)):
        choices = setting.metadata.get("choices")
        click.option(
            f"--{setting.name.replace('_', '-')}",
            cls=KafkaOption,
            default=setting.default,
            type=click.Choice(choices, case_sensitive=False) if choices else None,
            metavar="NAME" if choices else None,
            help=setting.metadata["help"] + (f" One of {', '.join(choices)}." if choices else ""),
        )(invoke_with_cluster)
    return invoke_with_cluster


@dataclass(frozen=True)
class ServiceOptions:
    host: str
    metrics_port: int
    log_level: str
    log_format: str

    def configure_logging(self) -> None:
        from scoregate_processor.runtime.logs import configure_logging

        configure_logging(self.log_level, self.log_format)

    def bind_metrics_socket(self) -> socket.socket | None:
        from scoregate_processor.runtime.http import bind_socket

        return bind_socket(self.host, self.metrics_port) if self.metrics_port else None


def add_service_options(command: Command) -> Command:
    """Add the service options, configure logging, and pass `command` a `service` argument."""

    @click.option("--host", default="127.0.0.1", help="The address to listen on.")
    @click.option(
        "--metrics-port",
        type=PORT_TYPE,
        default=0,
        help="For /metrics, /healthz, /readyz; 0 is off.",
    )
    @click.option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default="info",
    )
    @click.option(
        "--log-format",
        type=click.Choice(["auto", "json", "text"]),
        default="auto",
        help="auto is text on a terminal, else JSON.",
    )
    @wraps(command)
    def invoke_with_service(**arguments: Any) -> Any:
        service = ServiceOptions(
            **{setting.name: arguments.pop(setting.name) for setting in fields(ServiceOptions)}
        )
        service.configure_logging()
        return command(service=service, **arguments)

    return invoke_with_service


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Make SIGINT and SIGTERM end the block normally, so that the command exits with code 0."""
    # SIGINT needs a handler too, because a shell starts background jobs with it ignored.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
