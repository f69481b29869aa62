"""The server.properties of a local Kafka node."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from scoregate_processor.local.ports import HOST

CONTROLLER = "CONTROLLER"

_DEFAULT_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": CONTROLLER,
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.num.partitions": "1",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
    # A killed node cannot rejoin, nor its partitions move, until its session has expired.
    "broker.session.timeout.ms": "4000",
    "broker.heartbeat.interval.ms": "250",
}


def build_server_properties(
    node_id: int,
    ports: Sequence[Mapping[str, int]],
    data_directory: Path,
    overrides: Mapping[str, str],
) -> str:
    """`ports` has every node's port for each listener. A listener is named after its protocol."""
    listeners = {name: f"{name}://{HOST}:{port}" for name, port in ports[node_id].items()}
    advertised_names = [name for name in listeners if name != CONTROLLER]
    replica_count = min(3, len(ports))
    majority = replica_count // 2 + 1
    properties = {
        **_DEFAULT_PROPERTIES,
        "node.id": node_id,
        "log.dirs": data_directory,
        "listeners": ",".join(listeners.values()),
        "advertised.listeners": ",".join(listeners[name] for name in advertised_names),
        "listener.security.protocol.map": ",".join(
            [f"{CONTROLLER}:PLAINTEXT", *(f"{name}:{name}" for name in advertised_names)]
        ),
        "controller.quorum.voters": ",".join(
            f"{voter}@{HOST}:{voter_ports[CONTROLLER]}" for voter, voter_ports in enumerate(ports)
        ),
        "offsets.topic.replication.factor": replica_count,
        "transaction.state.log.replication.factor": replica_count,
        "transaction.state.log.min.isr": majority,
        "share.coordinator.state.topic.replication.factor": replica_count,
        "share.coordinator.state.topic.min.isr": majority,
        **overrides,
    }
    return "".join(f"{key}={_escape_property(str(value))}\n" for key, value in properties.items())


def _escape_property(value: str) -> str:
    """Java reads properties as Latin-1, so escape all but printable ASCII as UTF-16."""
    code_units = memoryview(value.encode("utf-16")).cast("H")[1:]
    return "".join(
        chr(unit) if 32 <= unit < 127 and chr(unit) != "\\" else f"\\u{unit:04x}"
        for unit in code_units
    )
