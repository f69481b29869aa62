"""Reads everything that a store holds about one event."""

import re
from dataclasses import dataclass, field
from itertools import batched, count
from operator import attrgetter

from scoregate_processor.audit.label_store import StoredLabel
from scoregate_processor.audit.lookup import resolve_event_id
from scoregate_processor.audit.reader import AuditReader
from scoregate_processor.storage.records import parse_record
from scoregate_schemas import Decision, PolicyRecord, Receipt
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import ScoregateError
from scoregate_schemas.policy_redaction import redact_policy_document

RETRY_INFIX = "-retry-"

_ATTEMPTS_PER_QUERY = 16
_RETRY_SUFFIX = re.compile(rf"{RETRY_INFIX}\d+\Z")


@dataclass(frozen=True)
class EventHistory:
    """Each list is oldest first. There are several `decisions` if the event id was reused."""

    event_id: str
    decisions: list[Decision]
    replays: list[Decision]
    receipts: list[Receipt]
    policy_documents: dict[str, Body] = field(default_factory=dict)  # by fingerprint, if stored
    unfinished_replay_ids: frozenset[str] = frozenset()
    attempts: list[Decision] = field(default_factory=list)  # of a retried request, in order
    labels: dict[str, StoredLabel] = field(default_factory=dict)  # by decision id


def fetch_history(reader: AuditReader, identifier: str) -> EventHistory:
    """`identifier` is an event id, a response id, a decision id, or a unique prefix of one."""
    history = _fetch_event_history(reader, identifier)  # it may have only receipts
    if history := history or _fetch_event_history(reader, resolve_event_id(reader, identifier)):
        return history
    raise ScoregateError(f"there is nothing about {identifier!r} in {reader.name}")


def remove_retry_suffix(event_id: str) -> str:
    return _RETRY_SUFFIX.sub("", event_id)


def _fetch_event_history(reader: AuditReader, event_id: str) -> EventHistory | None:
    receipts = _fetch_receipts(reader, event_id)
    decisions = _fetch_decisions(reader, [event_id])
    if not decisions and not receipts:
        return None
    replay_ids = {decision.replay_id for decision in decisions if decision.replay_id is not None}
    return EventHistory(
        event_id,
        [decision for decision in decisions if decision.replay_id is None],
        [decision for decision in decisions if decision.replay_id is not None],
        receipts,
        _fetch_policy_documents(reader, decisions),
        frozenset(filter(reader.is_replay_unfinished, replay_ids)),
        _fetch_attempts(reader, event_id, decisions),
        reader.fetch_labels(event_id),
    )


def _fetch_decisions(reader: AuditReader, event_ids: list[str]) -> list[Decision]:
    decisions = (found.decision for found in reader.fetch_decisions("event_id", event_ids))
    return sorted(decisions, key=attrgetter("decided_at"))


def _fetch_attempts(
    reader: AuditReader, event_id: str, decisions: list[Decision]
) -> list[Decision]:
    """Return the live decisions of all attempts, or none if the request was not retried."""
    # An attempt that timed out may have only a receipt, so only its id names the first one.
    first_id = (decisions[0].retry_of or event_id) if decisions else remove_retry_suffix(event_id)
    attempts = []
    for numbers in batched(count(), _ATTEMPTS_PER_QUERY, strict=False):
        event_ids = [f"{first_id}{RETRY_INFIX}{n}" if n else first_id for n in numbers]
        if not (candidates := _fetch_decisions(reader, event_ids)):
            break
        attempts += [
            decision
            for decision in candidates
            if decision.replay_id is None and (decision.retry_of or decision.event_id) == first_id
        ]
    if all(attempt.event_id == event_id for attempt in attempts):
        return []
    return sorted(attempts, key=lambda attempt: (attempt.retry_number or 0, attempt.decided_at))


def _fetch_receipts(reader: AuditReader, event_id: str) -> list[Receipt]:
    bodies = reader.fetch_receipt_bodies(event_id)
    receipts = (parse_record(Receipt, body.encode()) for body in bodies)
    return [receipt for receipt in receipts if receipt.event_id == event_id]


def _fetch_policy_documents(reader: AuditReader, decisions: list[Decision]) -> dict[str, Body]:
    """A document is redacted again, because an older worker may have left a secret in a URL."""
    bodies = reader.fetch_policy_bodies({decision.policy.fingerprint for decision in decisions})
    policies = [parse_record(PolicyRecord, body.encode()) for body in bodies]
    return {policy.fingerprint: redact_policy_document(policy.document) for policy in policies}
