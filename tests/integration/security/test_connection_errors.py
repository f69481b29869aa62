"""A failed connection reports its cause, without secrets."""

import asyncio
import socket
import subprocess
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import pytest
import trustme

from scoregate_processor.kafka import bootstrap
from scoregate_processor.kafka.config import PROTOCOLS, Cluster
from scoregate_processor.local.ports import HOST
from scoregate_schemas.errors import InputError
from tests.support.acls import build_environment
from tests.support.connections import get_error_message, write_and_read_record
from tests.support.secured import (
    PASSWORD,
    build_token,
    export_private_key,
)
from tests.support.stack import SCOREGATE


def run_cli(cluster, *arguments, stdin=b""):
    command = [*SCOREGATE, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, env=build_environment(cluster), capture_output=True, timeout=60
    )


async def get_connection_cause(cluster):
    address, _, cause = (await get_error_message(cluster)).partition(": ")
    assert address == f"cannot reach Kafka at {cluster.brokers}"
    return cause


async def test_error_gives_cause_for_each_address(create_address, monkeypatch):
    monkeypatch.setattr(bootstrap, "CONNECT_TIMEOUT_SECONDS", 0.2)
    refusing, unresponsive, full = (
        create_address(),
        create_address(backlog=8),
        create_address(backlog=0),
    )
    with socket.create_connection(full.split(":")):  # with its backlog full, it drops packets
        assert await get_error_message(Cluster(f"{refusing},{unresponsive},{full}")) == (
            f"cannot reach Kafka at {refusing}: connection refused; "
            f"{unresponsive}: it accepts a connection but sent no response within 0.2 s; "
            f"{full}: no connection within 0.2 s"
        )


async def test_error_reports_unknown_host_or_refused_connection(create_address, monkeypatch):
    def resolve(host, *_):
        if host != "twice.test":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        ports = [int(create_address().split(":")[1]) for _ in range(2)]
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (HOST, number)) for number in ports]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    assert (
        await get_connection_cause(Cluster("kafka.test:9092"))
        == "unknown host (Name or service not known)"
    )
    assert await get_connection_cause(Cluster("twice.test:9092")) == "connection refused"


@pytest.mark.parametrize(
    ("client_protocol", "listener_protocol"),
    [(a, b) for a in PROTOCOLS for b in PROTOCOLS if a != b],
)
async def test_error_reports_protocol_mismatch(secured, client_protocol, listener_protocol):
    cluster = secured.build_cluster(client_protocol, listener_protocol)
    if cluster.is_tls_enabled:
        cluster = replace(cluster, ssl_cert_file=secured.write_client_certificate("root"))
    layer = "TLS" if ("SSL" in client_protocol) != ("SSL" in listener_protocol) else "SASL"
    verb = "expects" if layer.replace("TLS", "SSL") in listener_protocol else "does not use"
    cause = await get_connection_cause(cluster)
    assert f"this listener {verb} {layer}" in cause
    assert cause.endswith(f"we use {client_protocol}")


async def test_broker_certificate_and_host_name_are_verified(secured, monkeypatch):
    untrusted_ca_file = secured.write_file(trustme.CA().cert_pem.bytes())
    for ca_file in (None, untrusted_ca_file):
        cause = await get_connection_cause(secured.build_cluster("SASL_SSL", ssl_ca_file=ca_file))
        assert cause.startswith("its certificate is not trusted")
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve(HOST, *rest))
    alias = secured.kafka.address("SASL_SSL").replace(HOST, "alias.test")
    assert "not valid for 'alias.test'" in await get_connection_cause(
        secured.build_cluster("SASL_SSL", brokers=alias)
    )


async def test_error_reports_missing_or_untrusted_client_certificate(secured):
    missing = secured.build_cluster("SSL", ssl_cert_file=None)
    foreign = secured.build_cluster(
        "SSL", ssl_cert_file=secured.write_client_certificate("root", trustme.CA())
    )
    assert "requires a client certificate" in await get_connection_cause(missing)
    assert "refusing our client certificate" in await get_connection_cause(foreign)


async def test_error_reports_invalid_password_token_or_mechanism(secured):
    for mechanism in ("PLAIN", "SCRAM-SHA-512"):
        wrong = secured.build_cluster("SASL_SSL", sasl_mechanism=mechanism, sasl_password="canary")
        assert "the user name or password was refused" in await get_connection_cause(wrong)
    oauth_cluster = secured.build_cluster("SASL_SSL", sasl_mechanism="OAUTHBEARER")
    for text in (build_token("root", lifetime_seconds=-60), "canary", "canary$"):
        cause = await get_connection_cause(
            replace(oauth_cluster, sasl_token_file=secured.write_file(text))
        )
        assert "the token was refused" in cause
        assert text not in cause
    disabled = secured.build_cluster("SASL_PLAINTEXT", sasl_mechanism="SCRAM-SHA-512")
    assert (
        await get_connection_cause(disabled)
        == "the SASL mechanism SCRAM-SHA-512 is not enabled there"
    )


async def test_error_reports_invalid_file(secured, tmp_path):
    certificate_bundle, other = (secured.authority.issue_cert("client") for _ in range(2))
    certificate = secured.write_file(certificate_bundle.cert_chain_pems[0].bytes())
    text, absent = secured.write_file("a canary"), str(tmp_path / "absent")
    valid_cluster = secured.build_cluster(
        "SASL_SSL", sasl_mechanism="OAUTHBEARER", ssl_cert_file=certificate
    )
    valid_cluster = replace(
        valid_cluster, ssl_key_file=secured.write_file(export_private_key(certificate_bundle))
    )
    encrypted_key = {
        "ssl_key_file": secured.write_file(export_private_key(certificate_bundle, PASSWORD))
    }
    for change, expected in [
        ({"ssl_ca_file": absent}, f"--ssl-ca-file {absent}: No such file or directory"),
        ({"ssl_ca_file": text}, f"--ssl-ca-file {text}: it holds no PEM certificate"),
        ({"ssl_cert_file": absent}, f"--ssl-cert-file {absent}: No such file"),
        ({"ssl_cert_file": text}, f"--ssl-cert-file {text}: it holds no PEM certificate"),
        ({"ssl_key_file": absent}, f"--ssl-key-file {absent}: No such file"),
        ({"ssl_key_file": None}, f"--ssl-cert-file {certificate}: it holds no PEM private key"),
        (
            {"ssl_key_file": secured.write_file(export_private_key(other))},
            "the key does not match the certificate",
        ),
        ({"ssl_key_file": "-----BEGIN canary"}, "--ssl-key-file takes a file's path"),
        (encrypted_key, "it is encrypted, and --ssl-key-password is not set"),
        (encrypted_key | {"ssl_key_password": "canary"}, "--ssl-key-password is wrong"),
        ({"sasl_token_file": "canary"}, "--sasl-token-file: No such file"),
        ({"sasl_token_file": str(tmp_path)}, "--sasl-token-file: Is a directory"),
        ({"sasl_token_file": text}, "--sasl-token-file: it must hold one token"),
        ({"sasl_token_file": secured.write_file(b"\xff")}, "--sasl-token-file: it is not UTF-8"),
    ]:
        assert expected in await get_error_message(replace(valid_cluster, **change), InputError)


@asynccontextmanager
async def start_proxy(broker, advertised):
    """Proxy the plaintext listener, and rewrite its advertised address to `advertised`."""
    old, new = (HOST.encode() + int(a.split(":")[1]).to_bytes(4) for a in (broker, advertised))

    async def forward_bytes(reader, stream_writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                stream_writer.write(data.replace(old, new))
        stream_writer.close()

    async def serve(reader, stream_writer):
        replies, requests = await asyncio.open_connection(*broker.split(":"))
        await asyncio.gather(forward_bytes(reader, requests), forward_bytes(replies, stream_writer))

    async with await asyncio.start_server(serve, HOST) as server:
        yield f"{HOST}:{server.sockets[0].getsockname()[1]}"


async def test_error_reports_unreachable_advertised_address(secured, create_address):
    broker, unreachable_address = secured.kafka.brokers, create_address()
    async with start_proxy(broker, unreachable_address) as address:
        cause = await get_connection_cause(Cluster(address))
    assert cause == f"its advertised.listeners lead to {unreachable_address}: connection refused"
    async with start_proxy(broker, broker) as address:
        assert await write_and_read_record(Cluster(address)) == {b"value"}


def test_command_prints_one_error_line_without_secrets(secured, policy):
    cluster = secured.build_cluster("SASL_SSL", sasl_password="canary")
    result = run_cli(cluster, "process", "--policy", policy, "--log-level", "debug")
    [line] = result.stderr.decode().splitlines()
    assert line.startswith(f"Error: cannot reach Kafka at {cluster.brokers}: the user name or pass")
    assert result.returncode == 1
    usage = run_cli(cluster, "process", "--help").stdout.decode()
    assert "--sasl-password" in usage
    assert "canary" not in usage + line
