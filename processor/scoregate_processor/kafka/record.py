"""The record type that consumers return, and the settings that all consumers share."""

from collections.abc import Sequence
from typing import Protocol

type Headers = Sequence[tuple[str, bytes]]

REPLY_PARTITION_HEADER = "reply-partition"
TRACEPARENT_HEADER = "traceparent"

# Records above this size share only a part of a consumer's in-flight capacity.
LARGE_RECORD_BYTES = 512 * 2**10

MAX_POLL_RECORDS = 32  # `PatchedConsumer` returns fewer if they are large.

CONSUMER_SETTINGS = {
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "fetch_max_bytes": 2**20,  # A response is copied twice. A larger batch is returned by itself.
    "max_partition_fetch_bytes": 2**19,
    "fetch_max_wait_ms": 100,  # Other requests to the same broker wait behind a fetch.
    "request_timeout_ms": 15_000,
}


class KafkaRecord(Protocol):
    topic: str
    partition: int
    offset: int
    timestamp: int  # Unix milliseconds
    timestamp_type: int  # 0 if the producer set the timestamp, 1 if the broker did
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


def format_record_position(record: KafkaRecord) -> str:
    return f"{record.topic}:{record.partition}:{record.offset}"
