"""Loopback ports for local servers."""

import random
import socket
from collections.abc import Collection, Iterator

from scoregate_schemas.errors import ScoregateError

HOST = "127.0.0.1"
# Below the ephemeral range, where an outgoing connection could take a restarting server's port.
LISTEN_PORT_RANGE = range(20_000, 32_768)


def iterate_free_ports(excluded: Collection[int] = ()) -> Iterator[int]:
    for port in random.SystemRandom().sample(LISTEN_PORT_RANGE, 1000):
        if port not in excluded and is_port_free(port):
            yield port


def is_port_free(port: int) -> bool:
    return _get_bind_error(port) is None


def require_free_port(port: int) -> None:
    if bind_error := _get_bind_error(port):
        raise ScoregateError(f"cannot listen on {HOST}:{port}: {bind_error}")


def _get_bind_error(port: int) -> str | None:
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((HOST, port))
        except OSError as error:
            return error.strerror
    return None
