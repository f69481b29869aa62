"""Converts a record's bytes to a row that both databases accept. No I/O.

`body` is the record as published, and all audit output derives from it. The other columns serve
look-ups and users' own SQL.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from sqlalchemy import Table

from scoregate_processor.audit import tables
from scoregate_processor.storage.records import convert_to_microseconds, hash_id, parse_record
from scoregate_processor.storage.terms import encode_term, join_codes, list_terms
from scoregate_schemas import Decision, Receipt
from scoregate_schemas.errors import InputError
from scoregate_schemas.replay_status import ReplayPolicyRecord

_HASH_PREFIX = "sha256:"
_MAX_KEY_CHARS = 128
_MAX_BIGINT = 2**63 - 1

# A row has its table's columns in order, without `seq`. The first is the table's unique key.
type Row = tuple[Any, ...]
type Batch = Mapping[Table, list[Any]]


class DecisionRow(NamedTuple):
    decision_id: str
    event_hash: int
    event_id: str
    replay_id: str
    decided_at_us: int
    outcome: str
    reason_code: str
    policy_fingerprint: str
    model: str | None
    terms: str | None
    body: str
    response_hash: int | None
    response_id: str | None


class ReceiptRow(NamedTuple):
    receipt_id: str
    event_hash: int
    event_id: str
    at_us: int
    body: str


class PolicyRow(NamedTuple):
    fingerprint: str
    name: str
    version: str
    body: str


class ReplayStatusRow(NamedTuple):
    status_id: str
    replay_id: str
    at_us: int
    decision_count: int | None


def convert_decision(raw: bytes) -> tuple[Table, Row]:
    return tables.decisions, _build_decision_row(parse_record(Decision, raw), raw)


def convert_replayed_decision(raw: bytes) -> tuple[Table, Row]:
    decision = parse_record(Decision, raw)
    if decision.replay_id is None:
        raise InputError("a decision on the replays topic must have a replay_id")
    return tables.decisions, _build_decision_row(decision, raw)


def convert_receipt(raw: bytes) -> tuple[Table, Row]:
    receipt = parse_record(Receipt, raw)
    return tables.receipts, ReceiptRow(
        _hash_record(raw),
        hash_id(receipt.event_id),
        _replace_nul(receipt.event_id),
        convert_to_microseconds(receipt.at),
        raw.decode(),
    )


def convert_policy(raw: bytes) -> tuple[Table, Row]:
    """A record of the policies topic is a policy, or the status of a replay under that policy."""
    policy = parse_record(ReplayPolicyRecord, raw)
    if (status := policy.replay) is not None:
        return tables.replay_statuses, ReplayStatusRow(
            _hash_record(raw),
            encode_key(status.replay_id),
            convert_to_microseconds(status.at),
            status.decision_count and min(status.decision_count, _MAX_BIGINT),
        )
    return tables.policies, PolicyRow(
        encode_key(policy.fingerprint),
        _replace_nul(policy.name),
        _replace_nul(policy.version),
        raw.decode(),
    )


def encode_key(text: str) -> str:
    """Return `text`, or its hash if an index cannot hold it. No two texts have the same key."""
    if 0 < len(text) <= _MAX_KEY_CHARS and "\0" not in text and not text.startswith(_HASH_PREFIX):
        return text
    return _HASH_PREFIX + sha256(text.encode()).hexdigest()


def encode_response_id(response_id: str | None) -> tuple[int | None, str | None]:
    """Return the values of the columns `response_hash` and `response_id`."""
    return (hash_id(response_id), _replace_nul(response_id)) if response_id else (None, None)


def _build_decision_row(decision: Decision, raw: bytes) -> DecisionRow:
    return DecisionRow(
        encode_key(decision.decision_id),
        hash_id(decision.event_id),
        _replace_nul(decision.event_id),
        tables.LIVE_REPLAY_KEY if decision.replay_id is None else encode_key(decision.replay_id),
        convert_to_microseconds(decision.decided_at),
        decision.outcome,
        _replace_nul(decision.reason_code),
        encode_key(decision.policy.fingerprint),
        decision.model and _replace_nul(decision.model),
        join_codes([*map(encode_term, list_terms(decision))]),
        raw.decode(),
        *encode_response_id(decision.response_id),
    )


def _hash_record(raw: bytes) -> str:
    return sha256(raw).hexdigest()[:32]


def _replace_nul(text: str) -> str:
    return text.replace("\0", "\ufffd")  # PostgreSQL's text type cannot hold a NUL
