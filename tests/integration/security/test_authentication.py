"""Connecting with TLS and SASL, and renewing credentials."""

import asyncio
import os
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from scoregate_processor.kafka import bootstrap, connection
from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.aiokafka_patches import PatchedConnection
from scoregate_processor.kafka.config import MECHANISMS
from scoregate_processor.kafka.producer import open_producer
from scoregate_processor.kafka.security import load_security_settings
from scoregate_processor.local.ports import HOST
from tests.support.acls import build_environment
from tests.support.connections import write_and_read_record
from tests.support.events import build_event
from tests.support.secured import (
    PASSWORD,
    SESSION_SECONDS,
    build_token,
    export_private_key,
)
from tests.support.stack import SCOREGATE, wait_until


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [("SSL", "PLAIN"), ("SASL_PLAINTEXT", "SCRAM-SHA-256"), *(("SASL_SSL", m) for m in MECHANISMS)],
)
async def test_round_trip_under_each_protocol_and_mechanism(secured, protocol, mechanism):
    assert await write_and_read_record(
        secured.build_cluster(protocol, sasl_mechanism=mechanism)
    ) == {b"value"}


async def test_files_allow_bom_crlf_and_encrypted_key(secured):
    def write_windows_file(content):
        return secured.write_file(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") + b"\r\n")

    certificate_bundle = secured.authority.issue_cert("client", common_name="root")
    cluster = secured.build_cluster(
        "SASL_SSL",
        sasl_mechanism="OAUTHBEARER",
        sasl_token_file=write_windows_file(build_token("root").encode()),
        ssl_ca_file=write_windows_file(secured.authority.cert_pem.bytes()),
        ssl_cert_file=write_windows_file(certificate_bundle.cert_chain_pems[0].bytes()),
        ssl_key_file=write_windows_file(export_private_key(certificate_bundle, PASSWORD)),
        ssl_key_password=PASSWORD,
    )
    assert await write_and_read_record(cluster) == {b"value"}


async def test_sasl_extensions_are_sent_to_broker(secured):
    cluster = secured.build_cluster("SASL_SSL", sasl_mechanism="OAUTHBEARER")
    valid_cluster = replace(cluster, sasl_extensions="logicalCluster=lkc-1, identityPoolId=pool-1")
    assert await write_and_read_record(valid_cluster) == {b"value"}
    oauth_connection = PatchedConnection(HOST, 0, **load_security_settings(valid_cluster))
    request, _ = await oauth_connection.authenticator_oauth().step(None)
    assert request.endswith(b"\x01logicalCluster=lkc-1\x01identityPoolId=pool-1\x01\x01")


async def test_unreachable_addresses_do_not_delay_reachable_one(
    secured, create_address, monkeypatch
):
    monkeypatch.setattr(bootstrap, "CONNECT_TIMEOUT_SECONDS", 600)
    brokers = ",".join(
        [
            create_address(backlog=8),
            create_address(),
            secured.kafka.address("SSL"),
            create_address(backlog=8),
        ]
    )
    assert await write_and_read_record(secured.build_cluster("SSL", brokers=brokers)) == {b"value"}


def test_worker_reconnects_after_session_and_token_expiry(secured, stack, prefix, policy):
    cluster = secured.build_cluster("SASL_SSL", sasl_mechanism="OAUTHBEARER", topic_prefix=prefix)
    stack.build_command = lambda *arguments: [*SCOREGATE, *map(str, arguments)]
    worker = stack.start_worker(policy, "--log-level", "debug", env=build_environment(cluster))
    sent_count, deadline = 0, time.monotonic() + 2.5 * SESSION_SECONDS
    while time.monotonic() < deadline:
        stack.produce_records("responses", [build_event(f"e{(sent_count := sent_count + 1)}")])
        time.sleep(0.05)
    wait_until(lambda: stack.fetch_lag() == 0)
    assert len(stack.read_values("decisions")) == sent_count
    assert worker.read_metric("scoregate_rebalances_total") == 1
    assert "KafkaConnectionError" in worker.log  # so the broker did end sessions

    expired, fresh = build_token("root", lifetime_seconds=-60), build_token("root")
    Path(cluster.sasl_token_file).write_text(expired)
    wait_until(lambda: f"a broker: {cluster.brokers}: the token was refused" in worker.log)
    Path(cluster.sasl_token_file).unlink()
    wait_until(lambda: "a broker: cannot use --sasl-token-file: No such file" in worker.log)
    stack.produce_records("responses", [build_event("after")])
    Path(cluster.sasl_token_file).write_text(fresh)
    wait_until(
        lambda: "after" in {decision["event_id"] for decision in stack.read_values("decisions")}
    )
    assert worker.stop_process() == 0
    assert expired not in worker.log
    assert fresh not in worker.log


async def test_renewed_certificate_is_loaded_after_expiry(secured, monkeypatch):
    monkeypatch.setattr(connection, "_MONITOR_INTERVAL_SECONDS", 0.1)
    cluster = secured.build_cluster("SASL_SSL", sasl_mechanism="OAUTHBEARER")
    await ensure_topics(cluster, "responses")
    renewed, expiry = (
        secured.write_client_certificate("root"),
        datetime.now(UTC) + timedelta(seconds=3),
    )
    cluster = replace(
        cluster, ssl_cert_file=secured.write_client_certificate("root", not_after=expiry)
    )
    async with open_producer(cluster, "responses") as producer, asyncio.timeout(20):
        os.replace(renewed, cluster.ssl_cert_file)
        await asyncio.sleep(max(SESSION_SECONDS, expiry.timestamp() - time.time()) + 0.2)
        await producer.send_record(cluster.get_topic("responses"), b"key", b"value")
