"""Decodes what the columns need of a decision, several times as fast as `Decision`. No I/O.

It accepts only the strict form that workers write. `Decision` judges every other record, and
converts it to that form if it is valid.
"""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

from msgspec import DecodeError, Meta, Raw, Struct, ValidationError
from msgspec.json import Decoder

from scoregate_processor.storage.records import parse_decision
from scoregate_schemas.codec import Body, encode_body
from scoregate_schemas.decision import MAX_ID_CHARS, Outcome

_Time = Annotated[datetime, Meta(tz=True)]
_Count = Annotated[int, Meta(ge=0)]


class PolicyFields(Struct, gc=False):
    name: str
    version: str
    fingerprint: str


class SourceFields(Struct, gc=False):
    topic: str
    partition: int
    offset: int


class DecisionFields(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    schema_version: Literal[1] = 1
    decision_id: str
    event_id: str
    outcome: Outcome
    verdict: Literal["allow", "block"]
    reason_code: str
    action: str | None = None
    fallback_message: str | None = None
    masks: None = None  # rare, and no column has them
    retry_number: _Count | None = None
    retry_of: Annotated[str, Meta(max_length=MAX_ID_CHARS)] | None = None
    created_at: _Time | None = None
    decided_at: _Time
    observed: bool = False
    partial: bool = False
    released_chars: _Count | None = None
    degraded: bool = False
    policy: PolicyFields
    scorer_version: str
    model: str | None = None
    response_id: str | None = None
    response_model: str | None = None
    industry: str | None = None
    metadata: Body = {}
    source: SourceFields | None = None
    replay_id: str | None = None
    details: Raw = Raw(b"{}")


class _AssertionResult(TypedDict, total=False):
    name: Any
    status: Any


class _DetailsResults(TypedDict, total=False):
    metrics: Any
    failures: Any
    assertions: list[_AssertionResult]


class DecodedDecision(NamedTuple):
    fields: DecisionFields
    details: Body  # at least the keys of `_DetailsResults`
    body: str


_decode_fields = Decoder(DecisionFields).decode
_decode_results = Decoder(_DetailsResults).decode


def decode_decision(raw: bytes) -> DecodedDecision:
    """Raise `InputError` for an invalid record."""
    try:
        fields = _decode_fields(raw)
        results: Any = _decode_results(fields.details)
        return DecodedDecision(fields, results, raw.decode())
    except DecodeError, ValidationError, UnicodeDecodeError, RecursionError:
        decision = parse_decision(raw)
    records = {"policy": vars(decision.policy), "source": decision.source and vars(decision.source)}
    strict_form = encode_body(vars(decision) | records | {"masks": None})
    return DecodedDecision(_decode_fields(strict_form), decision.details, raw.decode())
