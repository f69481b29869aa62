"""Finds a reachable bootstrap broker, or reports the cause, which aiokafka does not expose."""

import asyncio
import os
import re
import socket
import ssl
from collections.abc import Iterable
from typing import Any

from aiokafka import errors
from aiokafka.conn import get_ip_port_afi
from aiokafka.protocol.metadata import MetadataRequest

from scoregate_processor.kafka.aiokafka_patches import CONNECT_TIMEOUT_SECONDS, PatchedConnection
from scoregate_processor.kafka.config import Cluster
from scoregate_schemas.errors import ScoregateError

_TLS_ALERT_FIRST_BYTE = 0x15


class BrokerUnreachableError(ScoregateError):
    """The message holds the broker's address and the cause."""


async def find_bootstrap_broker(cluster: Cluster, security_settings: dict[str, Any]) -> str:
    """Return a reachable bootstrap address, after checking that an advertised one is too."""
    try:
        address, advertised_addresses = await _probe_first_reachable(
            cluster, security_settings, cluster.addresses
        )
    except BrokerUnreachableError as error:
        raise ScoregateError(f"cannot reach Kafka at {error}") from None
    if advertised_addresses and address not in advertised_addresses:
        try:
            await _probe_first_reachable(cluster, security_settings, advertised_addresses)
        except BrokerUnreachableError as error:
            message = f"cannot reach Kafka at {address}: its advertised.listeners lead to {error}"
            raise ScoregateError(message) from None
    return address


async def probe_broker(
    cluster: Cluster, security_settings: dict[str, Any], address: str
) -> tuple[str, list[str]]:
    """Authenticate, and return `address` with the cluster's advertised addresses.

    Raises `BrokerUnreachableError`.
    """
    host, port, _ = get_ip_port_afi(address)
    connection = PatchedConnection(host, port, client_id="scoregate", **security_settings)
    is_connected = False
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
            await connection.connect()
            is_connected = True
            response = await connection.send(MetadataRequest([]))
    except TimeoutError:
        cause = await _describe_timeout(host, port)
    except OSError as error:
        cause = _describe_network_error(error, cluster)
    except (errors.KafkaError, ValueError) as error:  # ValueError: an invalid SCRAM server proof
        is_sasl_expected = is_connected and not cluster.is_sasl_enabled
        cause = (
            _describe_disconnect("expects SASL", cluster)
            if is_sasl_expected
            else _describe_kafka_error(error, cluster)
        )
    else:
        return address, [format_address(host, port) for _, host, port, *_ in response.brokers]
    finally:
        connection.close()
    raise BrokerUnreachableError(f"{address}: {' '.join(cause.split())}")


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def _probe_first_reachable(
    cluster: Cluster, security_settings: dict[str, Any], addresses: Iterable[str]
) -> tuple[str, list[str]]:
    """Probe `addresses` concurrently, so that an unresponsive one does not delay the others."""
    probe_tasks = [
        asyncio.create_task(probe_broker(cluster, security_settings, address))
        for address in addresses
    ]
    try:
        for probe_task in asyncio.as_completed(probe_tasks):
            try:
                return await probe_task
            except BrokerUnreachableError:
                continue
        raise BrokerUnreachableError(
            "; ".join(str(probe_task.exception()) for probe_task in probe_tasks)
        )
    finally:
        for task in probe_tasks:
            task.cancel()
        await asyncio.gather(*probe_tasks, return_exceptions=True)


async def _describe_timeout(host: str, port: int) -> str:
    """Distinguish an unresponsive broker from a firewall that drops packets."""
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), 1)
    except OSError:
        return f"no connection within {CONNECT_TIMEOUT_SECONDS} s"
    writer.close()
    return f"it accepts a connection but sent no response within {CONNECT_TIMEOUT_SECONDS} s"


def _describe_network_error(error: OSError, cluster: Cluster) -> str:
    match error:
        case socket.gaierror():
            return f"unknown host ({error.strerror})"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted: {error.verify_message}"
        case ssl.SSLEOFError() | ConnectionResetError() if cluster.is_tls_enabled:
            return _describe_disconnect("does not use TLS", cluster)
        case ssl.SSLError():
            return f"the TLS handshake failed: {error.reason}"
        case OSError(errno=int(error_number)):
            return os.strerror(error_number).lower()
        case OSError() if error_numbers := set(re.findall(r"\[Errno (\d+)\]", str(error))):
            # For a host with several addresses, asyncio keeps only the text of each error.
            return ", ".join(
                sorted(os.strerror(int(error_number)).lower() for error_number in error_numbers)
            )
    return repr(error)


def _describe_kafka_error(error: Exception, cluster: Cluster) -> str:
    match error:
        case errors.IllegalSaslStateError():
            return f"this listener does not use SASL, and we use {cluster.security_protocol}"
        case errors.UnsupportedSaslMechanismError():
            return f"the SASL mechanism {cluster.sasl_mechanism} is not enabled there"
        case errors.SaslAuthenticationFailed():
            secret = "token" if cluster.sasl_token_file else "user name or password"
            return f"the {secret} was refused: {error.args[0]}"
        case errors.AuthenticationFailedError():
            return str(error.args[0])
        case errors.KafkaConnectionError():
            return _describe_early_disconnect(error.__cause__, cluster)
    return str(error)


def _describe_early_disconnect(cause: BaseException | None, cluster: Cluster) -> str:
    """Describe a connection that was established and then closed before the first response."""
    if cluster.is_tls_enabled:  # In TLS 1.3, the server verifies the client after the handshake.
        if cluster.ssl_cert_file:
            return "it closed the connection, most likely refusing our client certificate"
        return "it closed the connection, most likely because it requires a client certificate"
    # aiokafka reads a TLS alert as the length of a Kafka frame.
    if (
        isinstance(cause, asyncio.IncompleteReadError)
        and (cause.expected or 0) >> 24 == _TLS_ALERT_FIRST_BYTE
    ):
        return f"this listener expects TLS, and we use {cluster.security_protocol}"
    return _describe_disconnect("expects TLS or is not Kafka", cluster)


def _describe_disconnect(likely_cause: str, cluster: Cluster) -> str:
    protocol = cluster.security_protocol
    return (
        f"it closed the connection; most likely this listener {likely_cause}, and we use {protocol}"
    )
