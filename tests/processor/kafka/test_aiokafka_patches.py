"""tests/faults/test_brokers.py covers the patches for dead and frozen brokers."""

import asyncio
import socket
import struct
import subprocess
import sys
from contextlib import suppress

import pytest
from aiokafka.errors import RequestTimedOutError
from aiokafka.protocol.produce import ProduceRequest

from scoregate_processor.kafka import connection as connection_module
from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.aiokafka_patches import PatchedConnection, PatchedNetworkClient
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.connection import open_consumer
from scoregate_processor.kafka.producer import ProduceError, open_producer
from scoregate_processor.runtime.http import bind_socket
from scoregate_processor.runtime.loop import run_coroutine

HOST_SCRIPT = """
import asyncio, sys
import aiokafka.admin

def snapshot_aiokafka():
    modules = [module for name, module in sys.modules.items() if name.startswith("aiokafka")]
    classes = [value for module in modules for value in vars(module).values()
               if isinstance(value, type) and value.__module__.startswith("aiokafka")]
    return {(owner, name): value for owner in modules + classes
            for name, value in vars(owner).items() if callable(value) or type(value) is property}

before = snapshot_aiokafka()
from scoregate_processor.gateway import DecisionClient

async def use_client():
    async with DecisionClient(brokers=sys.argv[1], topic_prefix=sys.argv[2], partitions=1):
        after = snapshot_aiokafka()
        print([key for key, value in before.items() if after[key] is not value])

asyncio.run(use_client())
"""


def test_client_leaves_aiokafka_unchanged_for_its_host(brokers, prefix):
    command = [sys.executable, "-c", HOST_SCRIPT, brokers, prefix]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr


async def test_ended_aiokafka_task_stops_service(brokers, monkeypatch):
    async def run_service():
        async with open_consumer(Cluster(brokers), None) as consumer:
            consumer.background_tasks[-1].cancel()
            await asyncio.Event().wait()

    monkeypatch.setattr(connection_module, "_MONITOR_INTERVAL_SECONDS", 0.01)
    with pytest.raises(RuntimeError, match="a background task of aiokafka ended"):
        await run_service()


def test_reset_connection_is_not_connected():
    async def write_until_reset(server):
        connection = PatchedConnection(*server.getsockname())
        connect_task = asyncio.create_task(connection.connect())
        while not connection.connected():
            await asyncio.sleep(0.01)
        with server.accept()[0] as peer:  # Sends RST, like a killed broker with unread data.
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        while connection.connected():
            connection._writer.write(b"")
            await asyncio.sleep(0)
        with suppress(Exception):
            await connect_task
        return connection.connected()

    with bind_socket("127.0.0.1", 0) as server:
        assert not run_coroutine(write_until_reset(server))


async def test_timeout_of_direct_send_is_reported_without_second_request(
    brokers, prefix, monkeypatch
):
    cluster, send_request, request_count = Cluster(brokers, prefix), PatchedNetworkClient.send, 0

    async def time_out_produce_request(client, node_id, request, **options):
        nonlocal request_count
        if isinstance(request, ProduceRequest):
            request_count += 1
            raise RequestTimedOutError
        return await send_request(client, node_id, request, **options)

    await ensure_topics(cluster, "responses")
    async with open_producer(cluster, "responses", delivery_timeout_seconds=0) as producer:
        topic = cluster.get_topic("responses")
        await producer.send_record(topic, b"key", b"opens the connection")
        monkeypatch.setattr(PatchedNetworkClient, "send", time_out_produce_request)
        with pytest.raises(ProduceError, match="RequestTimedOut"):
            await producer.send_record(topic, b"key", b"value")
    assert request_count == 1
