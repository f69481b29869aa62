"""Runs the importer in the test's process."""

import json
from io import BytesIO
from typing import NamedTuple

from scoregate_processor.importer.converter import open_converter
from scoregate_schemas import read_event
from tests.support.events import VALID_ANSWER, build_chat_response

REQUEST = {"model": "m", "messages": [{"role": "user", "content": "Where is my parcel?"}]}


class ImportResult(NamedTuple):
    lines: list
    messages: list
    summary: str

    @property
    def events(self):
        return [read_event(line) for line in self.lines]


def build_response(response_id="r1", answer=VALID_ANSWER):
    return {"id": response_id} | build_chat_response(answer)


def build_pair(response_id="r1", answer=VALID_ANSWER, **fields):
    return {"request": REQUEST, "response": build_response(response_id, answer)} | fields


def encode_lines(*records):
    """A record that is bytes is written as it is."""
    return b"".join(
        (record if isinstance(record, bytes) else json.dumps(record).encode()) + b"\n"
        for record in records
    )


def import_records(*records, timezone=None):
    messages = []
    with open_converter(timezone, messages.append) as converter:
        batches = converter.convert_file("log", BytesIO(encode_lines(*records)))
        lines = [line for batch in batches for line in batch] + list(converter.convert_batches())
        return ImportResult(lines, messages, converter.format_summary())
