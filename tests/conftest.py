import signal
import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests.support.kafka import open_shared_brokers
from tests.support.stack import Stack

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--containers", action="store_true", help="run servers with testcontainers")


@pytest.fixture(scope="session")
def brokers(request):
    """The address of a real Kafka that all tests share. Use only topics under `prefix`."""
    with open_shared_brokers(request.config.getoption("--containers")) as address:
        yield address


@pytest.fixture
def prefix():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def stack(brokers, prefix, tmp_path):
    """New topics, and real processes that are terminated after the test."""
    with Stack(brokers, prefix, tmp_path) as stack:
        yield stack
