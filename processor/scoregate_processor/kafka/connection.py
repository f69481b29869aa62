"""Starts, monitors and stops aiokafka clients, with a time limit on starting and stopping."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

from aiokafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAuthorizationFailedError

from scoregate_processor.kafka.aiokafka_patches import (
    CONNECT_TIMEOUT_SECONDS,
    PatchedAdminClient,
    PatchedConsumer,
    PatchedNetworkClient,
)
from scoregate_processor.kafka.bootstrap import find_bootstrap_broker, format_address, probe_broker
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.kafka.record import CONSUMER_SETTINGS
from scoregate_processor.kafka.security import load_security_settings
from scoregate_processor.runtime.task_group import ServiceTaskGroup, cancel_tasks, ensure_task_group
from scoregate_schemas.errors import ScoregateError

_STOP_TIMEOUT_SECONDS = 2
_MONITOR_INTERVAL_SECONDS = 2
_ACL_RESOURCES = {TopicAuthorizationFailedError: "topic", GroupAuthorizationFailedError: "group"}
log = logging.getLogger(__name__)


@asynccontextmanager
async def open_client(
    client_class: Any, cluster: Cluster, task_group: ServiceTaskGroup | None = None, **settings: Any
) -> AsyncIterator[Any]:
    """Yield a started instance of `client_class`, a client class from `aiokafka_patches`."""
    security_settings = load_security_settings(cluster)
    address = await find_bootstrap_broker(cluster, security_settings)
    client = client_class(
        bootstrap_servers=address,
        metadata_max_age_ms=5_000,  # New partitions are used well within a gateway's timeout.
        **security_settings,
        **{"client_id": "scoregate"} | settings,
    )
    PatchedNetworkClient.patch_instance(client.client, security_settings)
    try:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                await client.start()
        except (KafkaError, OSError) as error:
            message = f"cannot reach Kafka at {address}: {describe_error(error)}"
            raise ScoregateError(message) from None
        async with (
            ensure_task_group(task_group) as task_group,
            task_group.run_tasks(_monitor_client(client, cluster)),
        ):
            yield client
    finally:
        await _stop_client(client)


def open_admin_client(cluster: Cluster) -> AbstractAsyncContextManager[Any]:
    return open_client(PatchedAdminClient, cluster, request_timeout_ms=10_000)


def open_consumer(
    cluster: Cluster, task_group: ServiceTaskGroup | None, **settings: Any
) -> AbstractAsyncContextManager[Any]:
    return open_client(PatchedConsumer, cluster, task_group, **CONSUMER_SETTINGS | settings)


def describe_error(error: BaseException) -> str:
    """Return a non-empty description of an aiokafka or network error."""
    if resource := _ACL_RESOURCES.get(type(error)):
        names = error.args[0] if error.args and isinstance(error.args[0], set) else error.args
        return f"an ACL is missing on the {resource} {', '.join(sorted(names))}".rstrip()
    return str(error) or type(error).__name__


async def _stop_client(client: Any) -> None:
    """aiokafka's `stop` waits indefinitely for a broker that is down, and ignores cancellation.

    So it runs in its own task. A caller that lost its cancellation would never end.
    """
    stop_task = asyncio.create_task(client.stop())
    try:
        await asyncio.wait([stop_task], timeout=_STOP_TIMEOUT_SECONDS)
    finally:
        await cancel_tasks([stop_task])
    if not stop_task.cancelled():
        with suppress(KafkaError):
            stop_task.result()


async def _monitor_client(client: Any, cluster: Cluster) -> None:
    """Fail if one of aiokafka's own tasks has ended, since it never restarts them."""
    while True:
        await asyncio.sleep(_MONITOR_INTERVAL_SECONDS)
        for task in client.background_tasks:
            if task.done():
                cause = None if task.cancelled() else task.exception()
                raise RuntimeError("a background task of aiokafka ended") from cause
        await _diagnose_failed_connections(client.client, cluster)


async def _diagnose_failed_connections(network_client: Any, cluster: Cluster) -> None:
    """Reload the TLS files, which may have been rotated, and log why a connection still fails."""
    failed_node_ids, network_client.failed_node_ids = network_client.failed_node_ids, set()
    for broker in network_client.cluster.brokers():
        if broker.nodeId in failed_node_ids:
            try:
                network_client.security_settings = settings = load_security_settings(cluster)
                await probe_broker(cluster, settings, format_address(broker.host, broker.port))
            except ScoregateError as error:
                log.warning("cannot connect to a broker: %s", error)
