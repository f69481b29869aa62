import socket
from contextlib import ExitStack

import pytest

from scoregate_processor.local.ports import HOST
from tests.support.events import write_policy
from tests.support.secured import (
    start_secured_kafka,
)
from tests.support.stack import Stack


@pytest.fixture(scope="package")
def secured(tmp_path_factory):
    with start_secured_kafka(tmp_path_factory.mktemp("secured")) as secured:
        yield secured


@pytest.fixture
def stack(secured, prefix, tmp_path):
    """It uses the plaintext listener, where no ACL applies."""
    with Stack(secured.kafka.brokers, prefix, tmp_path, partitions=2) as stack:
        yield stack


@pytest.fixture
def policy(tmp_path):
    return write_policy(tmp_path / "policy.yaml", min_output_chars=20)


@pytest.fixture
def create_address():
    """Return a factory of addresses that refuse connections or, with `backlog`, never respond."""
    with ExitStack() as sockets:

        def bind_address(backlog=None):
            server_socket = sockets.enter_context(socket.socket())
            server_socket.bind((HOST, 0))
            if backlog is not None:
                server_socket.listen(backlog)
            return f"{HOST}:{server_socket.getsockname()[1]}"

        yield bind_address
