"""Checks whether a cluster is up with a metadata request; an open port is not enough."""

from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaError


async def count_brokers(brokers: str) -> int:
    """Return the number of live brokers in the plaintext cluster at `brokers`; 0 if unreachable."""
    client = AIOKafkaClient(bootstrap_servers=brokers, request_timeout_ms=2000)
    try:
        await client.bootstrap()
        return len(client.cluster.brokers())
    except KafkaError, OSError:
        return 0
    finally:
        await client.close()
