"""Describes a decision's failed claims for people. The caller escapes the strings for output."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from scoregate_schemas.details import ClaimCause, EvidenceLocation, FailedClaim
from scoregate_schemas.details_reader import (
    get_choice_index,
    get_thinking_chars,
    list_failed_claims,
)
from scoregate_schemas.exchange import Exchange, Message

_MAX_QUOTE_CHARS = 240
_MAX_VALUE_CHARS = 60

_CONFLICT = "{value}, but {source} has {evidence_value}"
# The first template whose fields are all known is used. `source` is always known.
_TEMPLATES: dict[ClaimCause, tuple[str, ...]] = {
    "unknown_value": ("{value} is not in the context", "a value is not in the context"),
    "conflicting_value": (
        _CONFLICT,
        "{value}, but {source} has another value",
        "{source} has another value",
    ),
    "conflicting_unit": (
        _CONFLICT,
        "{value}, but {source} has another unit",
        "{source} has another unit",
    ),
    "conflicting_limit": (
        _CONFLICT,
        "{value}, but {source} has another limit",
        "{source} has another limit",
    ),
    "unknown_name": ("the name {value} is not in the context", "a name is not in the context"),
    "negation": ("it differs from {source} by a negation",),
    "opposite": (
        '"{value}", but {source} has "{evidence_value}"',
        '"{value}", but {source} says the opposite',
        "{source} says the opposite",
    ),
    "dropped_condition": (
        'it omits the condition "{evidence_value}" in {source}',
        "it omits a condition in {source}",
    ),
    "failed_tool": ("it claims success, but {source} reports a failure",),
    "unsupported": ('the context does not support "{value}"', "the context does not support it"),
}


class ClaimDescription(NamedTuple):
    """`claim` and `evidence` are quotes on one line. Each is empty if its text is unavailable."""

    claim: str
    reason: str
    source: str  # names the text that `evidence` quotes
    evidence: str


def describe_failed_claims(
    details: Mapping[str, Any],
    reason_codes: Collection[str | None],
    exchange: Exchange | None = None,
) -> list[ClaimDescription]:
    """Describe the claims of the checks in `reason_codes`.

    Without `exchange`, the descriptions hold no text of the prompt or the answer.
    """
    answer, choice_index = "", get_choice_index(details)
    if exchange and 0 <= choice_index < len(exchange.choices):
        answer = exchange.choices[choice_index].text[get_thinking_chars(details) :]
    claims = list_failed_claims(details, reason_codes)
    return [_describe_claim(claim, answer, exchange) for claim in claims]


def _describe_claim(claim: FailedClaim, answer: str, exchange: Exchange | None) -> ClaimDescription:
    claim_quote, value = _quote_location(answer, claim)
    source, evidence_quote, evidence_value = "the context", "", ""
    if evidence := claim.get("evidence"):
        source, text = _find_source(evidence, exchange)
        evidence_quote, evidence_value = _quote_location(text, evidence)
    reason = _format_reason(
        claim["cause"], source=source, value=value, evidence_value=evidence_value
    )
    return ClaimDescription(claim_quote, reason, source, evidence_quote)


def _format_reason(cause: ClaimCause, **fields: str) -> str:
    known_fields = {name: text for name, text in fields.items() if text}
    for template in _TEMPLATES.get(cause, ()):
        with suppress(KeyError):
            return template.format_map(known_fields)
    return _quote_span(cause, (0, len(cause)), _MAX_VALUE_CHARS)  # a cause of a later release


def _find_source(evidence: EvidenceLocation, exchange: Exchange | None) -> tuple[str, str]:
    """Return the name and the text of the evidence's source. The text is empty if it is missing."""
    source, index = evidence["source"], evidence["index"]
    numbered_name = f"{source.replace('_', ' ')} {index + 1}"
    if exchange is None:
        return numbered_name, ""
    try:
        if source == "document":
            return numbered_name, exchange.documents[index].text
        message = (exchange.messages if source == "message" else exchange.hosted_tool_results)[
            index
        ]
    except IndexError:
        return numbered_name, ""
    return _format_message_name(message), message.text


def _format_message_name(message: Message) -> str:
    call = message.tool_call
    name = f"the result of {call.name}" if call and call.name else f"the {message.role} message"
    return _quote_span(name, (0, len(name)), _MAX_QUOTE_CHARS)


def _quote_location(text: str, location: FailedClaim | EvidenceLocation) -> tuple[str, str]:
    """Return the quotes of the passage and of its `value`."""
    value_span = location.get("value", (0, 0))
    span = location["start"], location["end"]
    return (
        _quote_span(text, span, _MAX_QUOTE_CHARS, focus_offset=value_span[0]),
        _quote_span(text, value_span, _MAX_VALUE_CHARS),
    )


def _quote_span(text: str, span: Sequence[int], max_chars: int, focus_offset: int = 0) -> str:
    """Return at most `max_chars` around `focus_offset`, or nothing if `span` exceeds `text`."""
    start, end = span
    if end > len(text):
        return ""
    window_start = max(start, min(focus_offset - max_chars // 2, end - max_chars))
    window_end = min(end, window_start + max_chars)
    quote = " ".join(text[window_start:window_end].split())
    return f"{'…' if window_start > start else ''}{quote}{'…' if window_end < end else ''}"
