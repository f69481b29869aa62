"""Encodes log entries as events, without credentials and media."""

import sqlite3
from datetime import tzinfo
from hashlib import sha256

from scoregate_processor.importer.bodies import read_request, read_response
from scoregate_processor.importer.entry import LogEntry
from scoregate_processor.importer.placeholders import (
    reject_litellm_markers,
    reject_placeholder_answers,
)
from scoregate_processor.importer.timestamps import parse_timestamp, read_response_time
from scoregate_schemas.codec import Body, encode_body, encode_json
from scoregate_schemas.decision import MAX_ID_CHARS
from scoregate_schemas.errors import InputError
from scoregate_schemas.event import MAX_EVENT_BYTES
from scoregate_schemas.metadata import validate_metadata
from scoregate_schemas.providers.redaction import redact_fields
from scoregate_schemas.providers.registry import read_exchange, redact_request, redact_response

_HASH_ID_CHARS = 32


class EventEncoder:
    """Gives different exchanges different ids, because a label is attached to an event id."""

    def __init__(self, database: sqlite3.Connection, timezone: tzinfo | None) -> None:
        self.reused_id_count = 0
        self._timezone = timezone
        self._cursor = database.execute(
            "CREATE TABLE event_ids (event_id TEXT PRIMARY KEY, content_hash INTEGER) WITHOUT ROWID"
        )

    def encode_entry(self, entry: LogEntry, line: bytes) -> bytes:
        """Raise `InputError` or `NoAnswerError`."""
        response, adapter = read_response(entry.response, entry.request)
        request, api = read_request(entry.request), entry.api or adapter.name
        exchange = read_exchange(request, response, api)
        if not exchange.choices:
            raise InputError("the response has no readable answer")
        reject_placeholder_answers(exchange.choices)
        fields: Body = {}
        if entry.timestamp is not None:
            fields["created_at"] = parse_timestamp(entry.timestamp, self._timezone)
        elif response_time := read_response_time(response):
            fields["created_at"] = response_time
        if entry.policy:
            if len(entry.policy) > MAX_ID_CHARS:
                raise InputError(f"the `policy` is longer than {MAX_ID_CHARS} characters")
            fields["policy"] = entry.policy
        if entry.metadata:
            fields["metadata"] = _redact_metadata(entry.metadata)
        fields["api"] = api
        fields["request"] = redact_request(request, api)
        fields["response"] = redact_response(response, api)
        content = encode_body(fields)
        reject_litellm_markers(content)
        event_id = entry.event_id or exchange.response_id
        if not event_id or len(event_id) > MAX_ID_CHARS or not self._claim_id(event_id, content):
            event_id = sha256(line).hexdigest()[:_HASH_ID_CHARS]
        event = b'{"schema_version":1,"event_id":%b,%b' % (encode_json(event_id), content[1:])
        if len(event) > MAX_EVENT_BYTES:
            raise InputError(f"the event is larger than {MAX_EVENT_BYTES // 2**20} MiB")
        return event

    def _claim_id(self, event_id: str, content: bytes) -> bool:
        """Return False if an event with other content already has `event_id`."""
        row = (event_id, hash(content))
        if self._cursor.execute("INSERT OR IGNORE INTO event_ids VALUES (?, ?)", row).rowcount:
            return True
        query = "SELECT 1 FROM event_ids WHERE event_id = ? AND content_hash = ?"
        is_duplicate = self._cursor.execute(query, row).fetchone() is not None
        self.reused_id_count += not is_duplicate
        return is_duplicate


def _redact_metadata(metadata: Body) -> Body:
    redacted = redact_fields(metadata)
    try:
        return validate_metadata(redacted)
    except ValueError as error:
        raise InputError(f"the metadata {error}") from None
