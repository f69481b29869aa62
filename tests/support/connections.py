"""Connects to a Kafka cluster, and returns the records or the error message."""

import pytest

from scoregate_processor.kafka.admin import ensure_topics
from scoregate_processor.kafka.producer import open_producer
from scoregate_processor.kafka.topic_reader import open_topic_reader
from scoregate_schemas.errors import ScoregateError


async def write_and_read_record(cluster):
    await ensure_topics(cluster, "responses")
    async with open_producer(cluster, "responses") as producer:
        await producer.send_record(cluster.get_topic("responses"), b"key", b"value")
    async with open_topic_reader(cluster, "responses") as reader:
        batches = reader.read_records(
            await reader.fetch_start_offsets(), await reader.fetch_end_offsets()
        )
        return {record.value async for records in batches for record in records}


async def get_error_message(cluster, error_class=ScoregateError):
    with pytest.raises(error_class) as raised:
        await ensure_topics(cluster, "responses")
    message = str(raised.value)
    assert "\n" not in message
    assert "canary" not in message
    return message
