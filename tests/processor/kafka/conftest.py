import pytest

from scoregate_processor.kafka import group_consumer, producer, record_poller
from tests.support.in_memory_kafka import InMemoryKafka


@pytest.fixture
def kafka(monkeypatch):
    """An in-memory cluster, with the clients' intervals shortened."""
    monkeypatch.setattr(group_consumer, "_COMMIT_INTERVAL_SECONDS", 0.005)
    monkeypatch.setattr(group_consumer, "_LAG_INTERVAL_SECONDS", 0.005)
    monkeypatch.setattr(producer, "_RETRY_DELAY_SECONDS", 0.001)
    monkeypatch.setattr(record_poller, "_RETRY_DELAY_SECONDS", 0.001)
    return InMemoryKafka()
