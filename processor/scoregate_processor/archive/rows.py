"""Converts a Kafka record to a row of its table's `record_columns`. No I/O."""

from collections.abc import Callable
from datetime import datetime
from operator import attrgetter
from typing import Any

from msgspec.structs import astuple

from scoregate_processor.archive import tables
from scoregate_processor.archive.body_template import build_template
from scoregate_processor.archive.decision_decoder import SourceFields, decode_decision
from scoregate_processor.kafka.config import TopicKind
from scoregate_processor.kafka.record import KafkaRecord
from scoregate_processor.storage.records import (
    MAX_TIME,
    convert_to_microseconds,
    parse_record,
)
from scoregate_processor.storage.scores import list_scores
from scoregate_processor.storage.segments import flatten_metadata, join_values
from scoregate_processor.storage.terms import list_failed_assertions, read_reasons
from scoregate_schemas import Event, InvalidEventError, PolicyRecord, Receipt, read_event
from scoregate_schemas.codec import Body, decode_json, encode_body
from scoregate_schemas.decision import compute_decision_id
from scoregate_schemas.event import (
    decode_event_fields,
    remove_schema_registry_header,
    validate_event_fields,
)

type Row = tuple[Any, ...]

# Other engines read neither a later time nor, in a partition's name, an earlier date.
_MAX_TIME_US = convert_to_microseconds(MAX_TIME)
_MAX_INTEGER = 2**63 - 1
_get_copied_fields = attrgetter(*tables.COPIED_DECISION_COLUMNS)


def convert_decision(record: KafkaRecord) -> Row:
    decision, details, body = decode_decision(record.value or b"")
    decision_id, event_id = decision.decision_id, decision.event_id
    decided_at_us = _convert_time(decision.decided_at)
    created_at_us = decision.created_at and _convert_time(decision.created_at)
    details_json = str(decision.details, "utf-8")
    return (
        decision_id,
        event_id,
        decided_at_us if created_at_us is None else created_at_us,
        created_at_us,
        *_convert_metadata(decision.metadata),
        *_get_copied_fields(decision),
        decided_at_us,
        None if decision.outcome == "allow" else read_reasons(details, decision.reason_code),
        list_failed_assertions(details) or None,
        *astuple(decision.policy),
        *_convert_source(decision.source),
        details_json,
        build_template(body, details_json, decision_id, event_id, decision.response_id),
        *list_scores(details, tables.SCORE_COLUMNS),
    )


def convert_receipt(record: KafkaRecord) -> Row:
    receipt = parse_record(Receipt, raw := record.value or b"")
    at_us = _convert_time(receipt.at)
    return receipt.event_id, at_us, receipt.delivered, receipt.cause, raw.decode()


def convert_policy(record: KafkaRecord) -> Row:
    policy = parse_record(PolicyRecord, raw := record.value or b"")
    return policy.fingerprint, policy.name, policy.version, raw.decode()


def convert_event(record: KafkaRecord) -> Row:
    """An invalid event is kept too, because a worker may have blocked it and a replay counts it."""
    raw = record.value or b""
    event_id: str | None
    event: Event | None
    try:
        event = read_event(raw)
        event_id = event.event_id
    except InvalidEventError as error:
        event_id, event = error.event_id, error.partial_event or _read_valid_fields(raw)
    created_at_us = _convert_time(event.created_at) if event and event.created_at else None
    return (
        compute_decision_id(raw),
        event_id,
        convert_timestamp(record.timestamp) if created_at_us is None else created_at_us,
        created_at_us,
        *_convert_metadata(event.effective_metadata if event else {}),
        raw,
    )


def convert_timestamp(timestamp_ms: int) -> int:
    """Return a Kafka timestamp in microseconds."""
    return _clamp_time(timestamp_ms * 1000)


def _read_valid_fields(raw: bytes) -> Event | None:
    """An erasure must also find a record that has no valid id, or that is too large."""
    try:
        fields = decode_event_fields(remove_schema_registry_header(raw))
        return validate_event_fields(fields | {"event_id": "-"})
    except InvalidEventError as error:
        return error.partial_event


def _convert_time(time: datetime) -> int:
    return _clamp_time(convert_to_microseconds(time))


def _clamp_time(time_us: int) -> int:
    return time_us if 0 <= time_us <= _MAX_TIME_US else 0 if time_us < 0 else _MAX_TIME_US


def _convert_source(source: SourceFields | None) -> tuple[int | None, int | None]:
    if source and 0 <= source.partition <= _MAX_INTEGER and 0 <= source.offset <= _MAX_INTEGER:
        return source.partition, source.offset
    return None, None


def _convert_metadata(metadata: Body) -> tuple[Body, Body | None]:
    """Return the columns `metadata` and `metadata_lists`."""
    for value in metadata.values():
        if type(value) is not str:
            break
    else:
        return metadata, None
    # The round trip converts an integer of over 64 bits to a string.
    values_by_path = flatten_metadata(decode_json(encode_body(metadata)))
    lists = {path: values for path, values in values_by_path.items() if len(values) > 1}
    return {path: join_values(values) for path, values in values_by_path.items()}, lists or None


# In the order of writing: a receipt is dropped if its decision has been dropped as erased.
CONVERTERS: dict[TopicKind, tuple[tables.TableSpec, Callable[[KafkaRecord], Row]]] = {
    "policies": (tables.POLICIES, convert_policy),
    "responses": (tables.EVENTS, convert_event),
    "decisions": (tables.DECISIONS, convert_decision),
    "receipts": (tables.RECEIPTS, convert_receipt),
}
