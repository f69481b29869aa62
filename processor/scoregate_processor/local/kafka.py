"""A real Apache Kafka cluster on loopback, for the demo, development and tests."""

import fcntl
import os
import time
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NoReturn, Self

from scoregate_processor.local.jars import get_kafka_jars
from scoregate_processor.local.java import find_java
from scoregate_processor.local.node import Node, stop_nodes, wait_until_ready
from scoregate_processor.local.ports import iterate_free_ports, require_free_port
from scoregate_processor.local.properties import CONTROLLER, build_server_properties
from scoregate_processor.local.reaper import open_process_group
from scoregate_schemas.errors import InputError, ScoregateError

FAST_START_JVM_OPTIONS = ("-Xms128m", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
FULL_JIT_JVM_OPTIONS = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")


class LocalKafka:
    """A context manager that is entered once every node responds to metadata requests.

    Nodes listen on consecutive ports from `port`, or on free ones if it is 0. Without `data_dir`
    the data is deleted on exit. `protocols` adds listeners such as SSL or SASL_SSL alongside
    the plaintext one, and `properties` adds to or overrides each node's server.properties.
    `full_jit` trades a slower start for the speed that benchmarks need.
    """

    def __init__(
        self,
        port: int = 0,
        nodes: int = 1,
        data_dir: Path | None = None,
        properties: Mapping[str, str] | None = None,
        *,
        protocols: Sequence[str] = (),
        full_jit: bool = False,
    ) -> None:
        if port + nodes > 65536:
            raise InputError(f"{nodes} nodes from port {port} would exceed the maximum port, 65535")
        self._ports = _choose_ports(port, nodes, protocols)
        self._data_dir = data_dir
        self._properties = properties or {}
        self._jvm_options = FULL_JIT_JVM_OPTIONS if full_jit else FAST_START_JVM_OPTIONS
        self.nodes: list[Node] = []

    @property
    def brokers(self) -> str:
        return self.address("PLAINTEXT")

    def address(self, protocol: str) -> str:
        return ",".join(node.address(protocol) for node in self.nodes)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self._start(stack)
            except OSError as error:
                raise ScoregateError(f"cannot start the local Kafka: {error}") from error
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            if self._data_dir:
                stop_nodes(self.nodes)

    def wait_for_failure(self) -> NoReturn:
        """Block until a node exits, then raise `ScoregateError` with the cause."""
        while True:
            for node in self.nodes:
                node.raise_if_exited()
            time.sleep(0.2)

    def _start(self, stack: ExitStack) -> None:
        process_group, temporary_directory = stack.enter_context(open_process_group())
        data_directory = (self._data_dir or temporary_directory).absolute()
        cluster_id = stack.enter_context(_lock_data_directory(data_directory, len(self._ports)))
        java_command = _build_java_command(self._jvm_options, temporary_directory)
        self.nodes = []
        unformatted_nodes = []
        for node_id, ports in enumerate(self._ports):
            config_path = temporary_directory / f"node-{node_id}.properties"
            log_directory = data_directory / f"node-{node_id}"
            config_path.write_text(
                build_server_properties(node_id, self._ports, log_directory, self._properties)
            )
            node = Node(
                node_id,
                ports,
                java_command,
                config_path,
                config_path.with_suffix(".log"),
                process_group,
            )
            stack.callback(node.kill)
            self.nodes.append(node)
            if not (log_directory / "meta.properties").exists():
                unformatted_nodes.append(node)
        _format_storage(unformatted_nodes, cluster_id)
        for node in self.nodes:
            node.start(wait=False)
        wait_until_ready(self.nodes)


def _choose_ports(
    first_port: int, node_count: int, protocols: Sequence[str]
) -> list[dict[str, int]]:
    requested_ports = range(first_port, first_port + node_count) if first_port else range(0)
    for port in requested_ports:
        require_free_port(port)
    available_ports = iterate_free_ports(excluded=requested_ports)
    return [
        {"PLAINTEXT": requested_ports[node_id] if requested_ports else next(available_ports)}
        | {name: next(available_ports) for name in (CONTROLLER, *protocols)}
        for node_id in range(node_count)
    ]


def _build_java_command(jvm_options: Sequence[str], temporary_directory: Path) -> list[str]:
    return [
        str(find_java()),
        *jvm_options,
        "-XX:-UsePerfData",  # with java.io.tmpdir, a killed JVM then leaves no files
        f"-Djava.io.tmpdir={temporary_directory}",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-cp",
        os.pathsep.join(map(str, get_kafka_jars())),
    ]


@contextmanager
def _lock_data_directory(data_directory: Path, node_count: int) -> Iterator[str]:
    """Lock `data_directory` for one cluster, and yield that cluster's id."""
    data_directory.mkdir(parents=True, exist_ok=True)
    with (data_directory / "cluster").open("a+") as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ScoregateError(f"{data_directory} is in use by another local Kafka") from None
        if marker.tell() == 0:
            print(urlsafe_b64encode(uuid.uuid4().bytes)[:22].decode(), node_count, file=marker)
        marker.seek(0)
        cluster_id, _, stored_node_count = marker.read().strip().partition(" ")
        if stored_node_count != str(node_count):
            raise InputError(
                f"{data_directory} was created with --nodes {stored_node_count}, not {node_count}"
            )
        yield cluster_id


def _format_storage(nodes: Sequence[Node], cluster_id: str) -> None:
    tool = ("kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "--config")
    for node, process in [(node, node.run_class(*tool, str(node.config_path))) for node in nodes]:
        if process.wait():
            node.raise_if_exited()
