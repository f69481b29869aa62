"""Runs a local Kafka, and the same service commands that production runs."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from http.client import HTTPConnection
from pathlib import Path

from scoregate_processor.kafka.config import Cluster
from scoregate_processor.local.kafka import LocalKafka
from scoregate_processor.local.ports import HOST, iterate_free_ports
from scoregate_processor.local.reaper import open_process_group
from scoregate_schemas.errors import ScoregateError

_START_TIMEOUT_SECONDS = 90
_STOP_TIMEOUT_SECONDS = 10
_CLUSTER_VARIABLES = {f"SCOREGATE_{setting.name.upper()}" for setting in fields(Cluster)}


class LocalStack:
    def __init__(
        self, kafka: LocalKafka, process_group: int, environment: Mapping[str, str]
    ) -> None:
        self.kafka = kafka
        self._process_group = process_group
        self._environment = {
            "SCOREGATE_LOG_LEVEL": "warning",
            **environment,
            "SCOREGATE_BROKERS": kafka.brokers,
        }
        self._services: dict[str, tuple[subprocess.Popen[bytes], int]] = {}
        self._ports = iterate_free_ports()

    def start_service(self, *arguments: object) -> None:
        """Start a service that inherits this process's stderr."""
        port = next(self._ports)
        options = ["--metrics-port", port, "--host", HOST]
        process = subprocess.Popen(
            _build_command(*arguments, *options),
            env=self._environment,
            process_group=self._process_group,
        )
        self._services[str(arguments[0])] = process, port

    def run_command(self, *arguments: object) -> None:
        """Run a command to completion. Raise `ScoregateError` if its exit status is not 0."""
        if subprocess.run(_build_command(*arguments), env=self._environment).returncode:
            raise ScoregateError(f"`scoregate {arguments[0]}` failed")

    def wait_for_endpoint(
        self, name: str, path: str = "/readyz", expected_text: str = "ok"
    ) -> None:
        """Poll `path` on the service's metrics port until its body contains `expected_text`."""
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while expected_text not in _fetch_body(self._services[name][1], path):
            self.raise_if_exited()
            if time.monotonic() > deadline:
                raise ScoregateError(
                    f"`scoregate {name}` was not ready in {_START_TIMEOUT_SECONDS} s"
                )
            time.sleep(0.05)

    def raise_if_exited(self) -> None:
        """Raise `ScoregateError` if a Kafka node or a service has exited."""
        for node in self.kafka.nodes:
            node.raise_if_exited()
        for name, (process, _) in self._services.items():
            if process.poll() is not None:
                raise ScoregateError(f"`scoregate {name}` stopped; its message is above")

    def stop(self) -> None:
        """Stop the services in pipeline order, so that each consumes its predecessor's output."""
        for process, _ in self._services.values():
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_TIMEOUT_SECONDS)


@contextmanager
def run_stack(
    kafka: LocalKafka,
    policy: Path,
    upstream: str,
    port: int,
    database_url: str,
    stream_mode: str,
    default_policy: str | None = None,
    policy_header: str | None = None,
) -> Iterator[LocalStack]:
    """Yield once all services are ready. They exit even if this process is killed."""
    # Another cluster's variables would redirect these services or break their authentication.
    environment = {k: v for k, v in os.environ.items() if k not in _CLUSTER_VARIABLES}
    options = {"SCOREGATE_DEFAULT_POLICY": default_policy, "SCOREGATE_POLICY_HEADER": policy_header}
    environment |= {name: value for name, value in options.items() if value}
    with kafka, open_process_group() as (process_group, _):
        stack = LocalStack(kafka, process_group, environment)
        try:
            stack.start_service(
                "gateway", "--upstream", upstream, "--port", port, "--stream-mode", stream_mode
            )
            stack.start_service("process", "--policy", policy)
            stack.start_service("audit", "sink", "--db", database_url)
            for name in ("gateway", "process", "audit"):
                stack.wait_for_endpoint(name)
            yield stack
        finally:
            stack.stop()


def _build_command(*arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", "scoregate_processor", *map(str, arguments)]


def _fetch_body(port: int, path: str) -> str:
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else ""
    except OSError:
        return ""
    finally:
        connection.close()
