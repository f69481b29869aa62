"""One Kafka server process, which can be stopped, killed and started again."""

import asyncio
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from scoregate_processor.kafka.probe import count_brokers
from scoregate_processor.local.ports import HOST, require_free_port
from scoregate_schemas.errors import ScoregateError

START_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 10


@dataclass
class Node:
    id: int
    ports: Mapping[str, int]
    java_command: Sequence[str]
    config_path: Path
    log_path: Path
    process_group: int
    _process: subprocess.Popen[bytes] | None = field(default=None, init=False)

    @property
    def pid(self) -> int:
        assert self._process, "the node was never started"
        return self._process.pid

    def address(self, protocol: str = "PLAINTEXT") -> str:
        return f"{HOST}:{self.ports[protocol]}"

    def start(self, *, wait: bool = True) -> None:
        """A node responds only when a quorum runs, so start the first nodes with `wait=False`."""
        for port in self.ports.values():
            require_free_port(port)
        self.run_class("kafka.Kafka", str(self.config_path))
        if wait:
            wait_until_ready([self])

    def stop(self) -> None:
        """Perform a controlled shutdown, which first transfers partition leadership."""
        stop_nodes([self])

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def run_class(self, main_class: str, *arguments: str) -> subprocess.Popen[bytes]:
        with self.log_path.open("wb") as log:
            self._process = subprocess.Popen(
                [*self.java_command, main_class, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self.process_group,
            )
        return self._process

    def raise_if_exited(self) -> None:
        """Raise `ScoregateError`, with the cause from the log, if the process has exited."""
        if self._process and (status := self._process.poll()) is not None:
            description = (
                f"was killed by signal {-status}"
                if status < 0
                else f"exited: {self._read_exit_cause()}"
            )
            raise ScoregateError(f"Kafka node {self.id} {description}")

    def _read_exit_cause(self) -> str:
        lines = self.log_path.read_text(errors="replace").strip().splitlines()
        errors = [line for line in lines if "Exception: " in line or "Error: " in line]
        return " ".join(errors[-1:] or lines[-3:])

    def _count_visible_brokers(self) -> int:
        # Probe the port first, so that aiokafka does not log each refused connection.
        with socket.socket() as connection:
            if connection.connect_ex((HOST, self.ports["PLAINTEXT"])):
                return 0
        with ThreadPoolExecutor(1) as executor:  # the caller's thread may have a running loop
            return executor.submit(asyncio.run, count_brokers(self.address())).result()


def wait_until_ready(nodes: Sequence[Node]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while any(node._count_visible_brokers() < len(nodes) for node in nodes):
        for node in nodes:
            node.raise_if_exited()
        if time.monotonic() > deadline:
            raise ScoregateError(f"Kafka did not respond within {START_TIMEOUT_SECONDS} seconds")
        time.sleep(0.05)


def stop_nodes(nodes: Sequence[Node]) -> None:
    """Terminate `nodes`, and kill any that exceed the timeout. Kafka recovers on restart."""
    processes = [node._process for node in nodes if node._process]
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    for process in processes:
        process.terminate()
    with suppress(subprocess.TimeoutExpired):
        for process in processes:
            process.wait(deadline - time.monotonic())
    for node in nodes:
        node.kill()
