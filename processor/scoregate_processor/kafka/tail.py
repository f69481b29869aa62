"""Prints a topic as JSON Lines."""

import asyncio
import logging
from base64 import b64encode
from typing import BinaryIO

from scoregate_processor.kafka.config import Cluster, TopicKind
from scoregate_processor.kafka.record import KafkaRecord
from scoregate_processor.kafka.topic_reader import (
    TopicNotFoundError,
    TopicReader,
    open_topic_reader,
)
from scoregate_schemas import DeadLetter
from scoregate_schemas.codec import encode_json
from scoregate_schemas.event import remove_schema_registry_header

_LINE_BREAKS_TO_SPACES = bytes.maketrans(b"\r\n", b"  ")
log = logging.getLogger(__name__)


async def print_topic(
    cluster: Cluster,
    kind: TopicKind,
    from_start: bool,
    to_end: bool,
    max_records: int | None,
    output: BinaryIO,
) -> None:
    has_waited = False
    while max_records != 0:
        try:
            async with open_topic_reader(cluster, kind) as reader:
                return await _print_records(
                    reader, kind, from_start or has_waited, to_end, max_records, output
                )
        except TopicNotFoundError:
            if to_end:
                raise
            if not has_waited:
                log.warning(
                    "waiting for the topic to exist", extra={"topic": cluster.get_topic(kind)}
                )
            has_waited = True
            await asyncio.sleep(0.5)
    return None


async def _print_records(
    reader: TopicReader,
    kind: TopicKind,
    from_start: bool,
    to_end: bool,
    max_records: int | None,
    output: BinaryIO,
) -> None:
    start_offsets = await (
        reader.fetch_start_offsets() if from_start else reader.fetch_end_offsets()
    )
    format_record = _format_dead_letter if kind == "dead-letters" else _format_value
    batches = (
        reader.read_records(start_offsets, await reader.fetch_end_offsets())
        if to_end
        else reader.follow_records(start_offsets)
    )
    async for records in batches:
        output.write(b"\n".join([*map(format_record, records[:max_records]), b""]))
        output.flush()
        if max_records is not None and (max_records := max_records - len(records)) <= 0:
            return


def _format_value(record: KafkaRecord) -> bytes:
    value = remove_schema_registry_header(record.value or b"null")
    return value.translate(_LINE_BREAKS_TO_SPACES) if b"\n" in value else value


def _format_dead_letter(record: KafkaRecord) -> bytes:
    """A key or value that is not UTF-8 is written as `key_base64` or `value_base64`."""
    dead_letter = DeadLetter.from_record(record.key, record.value, record.headers)
    fields = dead_letter.model_dump(exclude={"key", "value"})
    for name, data in (("key", dead_letter.key), ("value", dead_letter.value)):
        try:
            fields[name] = None if data is None else data.decode()
        except UnicodeDecodeError:
            fields |= {name: None, f"{name}_base64": b64encode(data or b"").decode()}
    return encode_json(fields)
