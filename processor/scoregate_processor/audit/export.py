"""Writes stored decisions as JSON Lines or CSV, and events as JSON Lines."""

import csv
from codecs import getwriter
from collections.abc import Iterable
from typing import BinaryIO

from scoregate_processor.audit.display import format_json
from scoregate_processor.audit.label_store import LabelledEvent
from scoregate_processor.audit.search import StoredDecision
from scoregate_processor.report.text import escape_formula, escape_unprintable, format_timestamp
from scoregate_processor.storage.scores import read_scores
from scoregate_processor.storage.terms import list_failed_assertions, list_reasons
from scoregate_schemas import Decision
from scoregate_schemas.codec import encode_body
from scoregate_schemas.event import (
    InvalidEventError,
    decode_event_fields,
    remove_schema_registry_header,
)
from scoregate_schemas.metric_definitions import AGGREGATE, QUALITY_METRICS

_TEXT_COLUMNS = (
    *("decided_at", "event_id", "decision_id", "replay_id", "outcome", "reason_code", "reasons"),
    *("observed", "degraded", "policy", "policy_version", "policy_fingerprint"),
    *("model", "industry", "metadata"),
)
_SCORE_COLUMNS = tuple(metric.name for metric in (AGGREGATE, *QUALITY_METRICS))
# These were added later. They are last, so that no other column moves.
_TRAILING_COLUMNS = (
    *("delivered", "failed_assertions", "action", "retry_number", "retry_of"),
    *("live_outcome", "live_action"),
)


def write_jsonl(rows: Iterable[StoredDecision], output: BinaryIO) -> None:
    for row in rows:
        output.write(_format_line(row.body.encode()))


def write_events(events: Iterable[bytes | None], output: BinaryIO) -> tuple[int, int]:
    """Return the number of `events` that are None, and of those that are not JSON objects."""
    missing_count = invalid_count = 0
    for event in events:
        if event is None:
            missing_count += 1
            continue
        try:
            decode_event_fields(text := remove_schema_registry_header(event))
        except InvalidEventError:
            invalid_count += 1
        else:
            output.write(_format_line(text))
    return missing_count, invalid_count


def write_labelled_events(rows: Iterable[LabelledEvent], output: BinaryIO) -> int:
    """Write each event with its `label`. Return the number of labels that have no readable one.

    Labels are matched by id, so an event whose id was reused gets its decision's id instead.
    """
    skipped_count, event_ids = 0, set[str]()
    for label, decision_id, event in rows:
        try:
            fields = decode_event_fields(remove_schema_registry_header(event or b""))
        except InvalidEventError:
            skipped_count += 1
        else:
            if (event_id := str(fields.get("event_id"))) in event_ids:
                fields["event_id"] = decision_id
            event_ids.add(event_id)
            output.write(encode_body(fields | {"label": label}) + b"\n")
    return skipped_count


def write_csv(rows: Iterable[StoredDecision], output: BinaryIO) -> None:
    # Excel needs the byte order mark to read UTF-8. Text is always quoted, because some
    # spreadsheets also split at semicolons.
    writer = csv.writer(getwriter("utf-8-sig")(output), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_TEXT_COLUMNS + _SCORE_COLUMNS + _TRAILING_COLUMNS)
    for row in rows:
        decision, delivered, live = row.parse_entry()
        writer.writerow(
            [
                *map(_escape_cell, _list_text_cells(decision)),
                format_json(decision.metadata),
                *map(read_scores(decision).get, _SCORE_COLUMNS),
                delivered,
                _escape_cell(", ".join(list_failed_assertions(decision.details))),
                _escape_cell(decision.action),
                decision.retry_number,
                _escape_cell(decision.retry_of),
                live and live.outcome,
                _escape_cell(live.action if live else None),
            ]
        )


def _format_line(record: bytes) -> bytes:
    """Keep `record` as published. A line break can occur only between JSON tokens."""
    return record.replace(b"\n", b" ").replace(b"\r", b" ") + b"\n"


def _list_text_cells(decision: Decision) -> tuple[str | None, ...]:
    return (
        format_timestamp(decision.decided_at, "milliseconds"),
        decision.event_id,
        decision.decision_id,
        decision.replay_id,
        decision.outcome,
        decision.reason_code,
        ", ".join(list_reasons(decision)),
        "true" if decision.observed else "false",
        "true" if decision.degraded else "false",
        decision.policy.name,
        decision.policy.version,
        decision.policy.fingerprint,
        decision.model,
        decision.industry,
    )


def _escape_cell(text: str | None) -> str:
    if not text:
        return ""
    if text[0].isalnum() and text.isprintable():
        return text
    return escape_formula(escape_unprintable(text))
