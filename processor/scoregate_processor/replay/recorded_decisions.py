"""The interface of the recorded decisions that are a replay's baseline, and their parsing."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Protocol

import orjson
from pydantic import ValidationError

from scoregate_processor.kafka.record import KafkaRecord
from scoregate_processor.replay.decision_summary import encode_summary
from scoregate_processor.replay.event_source import EventSelection
from scoregate_processor.replay.result_rows import RecordedRow
from scoregate_processor.replay.result_store import ResultStore
from scoregate_processor.replay.slices import DecisionSlice, SlicePlan
from scoregate_processor.storage.records import EPOCH
from scoregate_schemas import PolicyRecord
from scoregate_schemas.policy_redaction import redact_policy_document

PROGRESS_LABEL = "Reading decisions"
# A decision follows its event, but its timestamp comes from another host's clock.
_MAX_CLOCK_SKEW = timedelta(hours=1)


class DecisionSource(Protocol):
    """Decisions are read up to the current end, so the workers had the whole replay to catch up."""

    name: str

    async def load_decisions(self, selection: EventSelection, store: ResultStore) -> None:
        """Read them in this process."""

    async def plan_slices(self, selection: EventSelection) -> SlicePlan[DecisionSlice]: ...

    async def fetch_policies(self, fingerprints: Collection[str]) -> dict[str, PolicyRecord]: ...


def get_earliest_decision_time(selection: EventSelection) -> datetime | None:
    return selection.since and max(selection.since, EPOCH) - _MAX_CLOCK_SKEW


def summarize_records(
    records: Iterable[KafkaRecord], with_event_ids: bool = False
) -> list[RecordedRow]:
    entries = ((r.value or b"", r.timestamp, r.partition, r.offset) for r in records)
    return summarize_decisions(entries, with_event_ids)


def summarize_decisions(
    entries: Iterable[tuple[bytes | str, int, int, int]], with_event_ids: bool
) -> list[RecordedRow]:
    """An entry has a record's value, timestamp in milliseconds, partition and offset."""
    rows = []
    for value, timestamp_ms, partition, offset in entries:
        try:
            decision = orjson.loads(value)
            event_hash = bytes.fromhex(decision["decision_id"])
            event_id = str(decision["event_id"]) if with_event_ids else None
            summary = encode_summary(decision)
        except ValueError, LookupError, TypeError, AttributeError:
            continue  # the record is not a decision
        rows.append(RecordedRow(event_hash, event_id, timestamp_ms, summary, partition, offset))
    return rows


def select_policies(
    values: Iterable[bytes | str], fingerprints: Collection[str]
) -> Iterator[tuple[str, PolicyRecord]]:
    """Documents are redacted again, because a record's writer may have left a secret in a URL."""
    for value in values:
        with suppress(ValidationError):
            policy = PolicyRecord.model_validate_json(value)
            if policy.fingerprint in fingerprints:
                policy.document = redact_policy_document(policy.document)
                yield policy.fingerprint, policy
