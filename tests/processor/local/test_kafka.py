import socket
import ssl

import psutil
import pytest
import trustme
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from scoregate_processor.kafka.probe import count_brokers
from scoregate_processor.local import node
from scoregate_processor.local.kafka import LocalKafka
from scoregate_processor.local.ports import HOST, iterate_free_ports
from scoregate_schemas.errors import InputError, ScoregateError


async def create_topic(brokers, topic, replicas=1):
    admin = AIOKafkaAdminClient(bootstrap_servers=brokers)
    await admin.start()
    await admin.create_topics([NewTopic(topic, 1, replicas)])
    await admin.close()


async def send_value(brokers, topic, value, **options):
    async with AIOKafkaProducer(bootstrap_servers=brokers, acks="all", **options) as producer:
        return await producer.send_and_wait(topic, value, partition=0)


def create_consumer(brokers, topic, **options):
    return AIOKafkaConsumer(
        topic, bootstrap_servers=brokers, auto_offset_reset="earliest", **options
    )


async def read_first_value(brokers, topic):
    async with create_consumer(brokers, topic) as consumer:
        return (await consumer.getone()).value


async def test_a_group_resumes_from_its_commit(brokers, prefix):
    await create_topic(brokers, prefix)
    for value in (b"first", b"second"):
        await send_value(brokers, prefix, value)
    for expected in (b"first", b"second"):
        async with create_consumer(
            brokers, prefix, group_id=prefix, enable_auto_commit=False
        ) as consumer:
            record = await consumer.getone()
            assert record.value == expected
            await consumer.commit({TopicPartition(prefix, 0): record.offset + 1})


async def test_offsets_are_found_by_time(brokers, prefix):
    await create_topic(brokers, prefix)
    metadata = await send_value(brokers, prefix, b"value")
    partition = metadata.topic_partition
    async with create_consumer(brokers, prefix) as consumer:
        offsets_at = await consumer.offsets_for_times({partition: metadata.timestamp})
        offsets_after = await consumer.offsets_for_times({partition: metadata.timestamp + 1})
    assert (offsets_at[partition].offset, offsets_after[partition]) == (0, None)


async def test_an_unreachable_address_has_no_brokers():
    assert await count_brokers(f"{HOST}:{next(iterate_free_ports())}") == 0


async def test_data_persists_across_restarts_and_its_directory_is_locked(tmp_path):
    data_directory = tmp_path / "données \\ 数据"
    with LocalKafka(data_dir=data_directory) as kafka:
        await create_topic(kafka.brokers, "kept")
        await send_value(kafka.brokers, "kept", b"value")
        with (
            pytest.raises(ScoregateError, match="in use by another"),
            LocalKafka(data_dir=data_directory),
        ):
            pass
    with (
        pytest.raises(InputError, match="created with --nodes 1, not 3"),
        LocalKafka(0, 3, data_directory),
    ):
        pass
    with LocalKafka(data_dir=data_directory) as kafka:
        assert await read_first_value(kafka.brokers, "kept") == b"value"


async def test_three_nodes_tolerate_one_stopped_node_and_let_it_rejoin():
    with LocalKafka(nodes=3) as kafka:
        assert await count_brokers(kafka.brokers) == 3
        await create_topic(kafka.brokers, "copied", replicas=3)
        await send_value(kafka.brokers, "copied", b"value")
        stopped_node, running_node, _ = kafka.nodes
        stopped_node.stop()
        assert not psutil.pid_exists(stopped_node.pid)
        assert await read_first_value(running_node.address(), "copied") == b"value"
        stopped_node.start()
        assert await count_brokers(stopped_node.address()) == 3
        running_node.kill()
        running_node.start()
        assert await read_first_value(running_node.address(), "copied") == b"value"
    assert not any(psutil.pid_exists(item.pid) for item in kafka.nodes)


async def test_a_secured_listener_serves_on_loopback_only():
    authority = trustme.CA()
    server = authority.issue_cert(HOST)
    key = load_pem_private_key(server.private_key_pem.bytes(), None)
    context = ssl.create_default_context()
    authority.configure_trust(context)
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": key.private_bytes(
            Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
        ).decode(),
        "ssl.keystore.certificate.chain": server.cert_chain_pems[0].bytes().decode(),
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            'org.apache.kafka.common.security.plain.PlainLoginModule required user_app="secret";'
        ),
    }
    with LocalKafka(properties=properties, protocols=["SASL_SSL"], full_jit=True) as kafka:
        await create_topic(kafka.brokers, "secured")
        await send_value(
            kafka.address("SASL_SSL"),
            "secured",
            b"value",
            security_protocol="SASL_SSL",
            ssl_context=context,
            sasl_plain_username="app",
            sasl_plain_password="secret",
        )
        assert await read_first_value(kafka.brokers, "secured") == b"value"
        sockets = psutil.Process(kafka.nodes[0].pid).net_connections()
        assert {item.laddr.ip.removeprefix("::ffff:") for item in sockets} == {HOST}


def test_bind_error_names_the_port():
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(ScoregateError, match=f"{HOST}:{port}: Address already in use"):
            LocalKafka(port)


def test_ports_above_65535_are_rejected():
    with pytest.raises(InputError, match="65535"):
        LocalKafka(65535, nodes=2)


def test_error_names_an_unusable_data_directory(tmp_path):
    (tmp_path / "file").touch()
    kafka = LocalKafka(data_dir=tmp_path / "file/data")
    with pytest.raises(ScoregateError, match=r"Not a directory.*file/data"), kafka:
        pass


def test_startup_error_includes_the_cause_from_kafkas_log():
    kafka = LocalKafka(properties={"num.io.threads": "many"})
    with pytest.raises(ScoregateError, match=r"node 0 exited.*many.*num\.io\.threads"), kafka:
        pass


def test_startup_timeout_kills_the_node(monkeypatch):
    monkeypatch.setattr(node, "START_TIMEOUT_SECONDS", 0)
    with pytest.raises(ScoregateError, match="did not respond"), (kafka := LocalKafka()):
        pass
    assert not psutil.pid_exists(kafka.nodes[0].pid)
