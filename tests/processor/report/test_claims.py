from typing import get_args

import pytest
from hypothesis import given, settings

from scoregate_processor.report.claims import describe_failed_claims
from scoregate_schemas.details import ClaimCause
from scoregate_schemas.details_reader import select_claim_details
from scoregate_schemas.providers.registry import read_exchange
from tests.support.claims import build_claim, build_evidence
from tests.support.events import build_chat_response
from tests.support.strategies import generate_mutations

FAITHFULNESS = "quality.faithfulness_below_threshold"
ANSWER = "Hello. Basic costs $10."
DOCUMENT = "Plans.\nBasic costs\n$25 a month. Pro costs $40."
EVIDENCE = build_evidence(DOCUMENT, "Basic costs\n$25 a month.", "$25", index=1)
CLAIM = build_claim(ANSWER, "Basic costs $10", "conflicting_value", "$10", EVIDENCE)
QUOTE = "Basic costs $25 a month."


def build_exchange(answer=ANSWER, document=DOCUMENT):
    request = {"verdictan": {"context_documents": ["Other.", document]}}
    return read_exchange(request, build_chat_response(answer))


EXCHANGE = build_exchange()


def describe_claim(claim, exchange=EXCHANGE, **details):
    details["failed_claims"] = [claim]
    [description] = describe_failed_claims(details, [FAITHFULNESS], exchange)
    return description


REASONS = {
    "unknown_value": ("$10 is not in the context", "a value is not in the context"),
    "conflicting_value": ("$10, but document 2 has $25", "document 2 has another value"),
    "conflicting_unit": ("$10, but document 2 has $25", "document 2 has another unit"),
    "conflicting_limit": ("$10, but document 2 has $25", "document 2 has another limit"),
    "unknown_name": ("the name $10 is not in the context", "a name is not in the context"),
    "negation": ("it differs from document 2 by a negation",) * 2,
    "opposite": ('"$10", but document 2 has "$25"', "document 2 says the opposite"),
    "dropped_condition": (
        'it omits the condition "$25" in document 2',
        "it omits a condition in document 2",
    ),
    "failed_tool": ("it claims success, but document 2 reports a failure",) * 2,
    "unsupported": ('the context does not support "$10"', "the context does not support it"),
}


@pytest.mark.parametrize("cause", get_args(ClaimCause))
def test_each_cause_is_described_with_and_without_text(cause):
    claim, (quoted_reason, plain_reason) = CLAIM | {"cause": cause}, REASONS[cause]
    assert describe_claim(claim) == ("Basic costs $10", quoted_reason, "document 2", QUOTE)
    assert describe_claim(claim, None) == ("", plain_reason, "document 2", "")


@pytest.mark.parametrize(
    ("fields", "expected_reason", "expected_evidence"),
    [
        ({"cause": "later_{cause}"}, "later_{cause}", QUOTE),
        ({"value": [3, 999]}, "document 2 has another value", QUOTE),
        ({"value": [5, 2]}, "document 2 has another value", QUOTE),
        ({"evidence": EVIDENCE | {"value": None}}, "$10, but document 2 has another value", QUOTE),
        ({"evidence": EVIDENCE | {"end": 999}}, "$10, but document 2 has $25", ""),
        ({"evidence": EVIDENCE | {"index": 7}}, "$10, but document 8 has another value", ""),
        ({"evidence": EVIDENCE | {"index": -1}}, "$10, but the context has another value", ""),
        ({"evidence": EVIDENCE | {"source": "x"}}, "$10, but the context has another value", ""),
    ],
)
def test_invalid_field_is_left_out(fields, expected_reason, expected_evidence):
    description = describe_claim(CLAIM | fields)
    assert (description.reason, description.evidence) == (expected_reason, expected_evidence)


def test_offsets_refer_to_the_reported_choice_after_its_thinking():
    thinking = "<think>🙂</think>"
    choices = [{"message": {"content": text}} for text in ("Fine.", thinking + ANSWER)]
    exchange = read_exchange(EXCHANGE.request, {"choices": choices})
    description = describe_claim(CLAIM, exchange, choice_index=1, thinking_chars=len(thinking))
    assert description == describe_claim(CLAIM)
    assert describe_claim(CLAIM, exchange, choice_index=2).claim == ""


@pytest.mark.parametrize(
    ("source", "index", "expected_source", "expected_evidence"),
    [
        ("message", 0, "the system message", "One."),
        ("message", 1, "the result of track", "Two."),
        ("hosted_tool_result", 0, "the result of file_search", "Six."),
        ("hosted_tool_result", 1, "hosted tool result 2", ""),
    ],
)
def test_message_is_named_by_its_role_or_tool(source, index, expected_source, expected_evidence):
    items = [
        {"type": "function_call", "call_id": "1", "name": "track"},
        {"type": "function_call_output", "call_id": "1", "output": "Two."},
    ]
    output = [{"type": "file_search_call", "results": [{"text": "Six."}]}]
    exchange = read_exchange({"instructions": "One.", "input": items}, {"output": output})
    evidence = {"source": source, "index": index, "start": 0, "end": 4}
    description = describe_claim(CLAIM | {"evidence": evidence}, exchange)
    assert (description.source, description.evidence) == (expected_source, expected_evidence)


@pytest.mark.parametrize(("before", "after"), [(0, 900), (900, 900), (900, 0)])
def test_long_evidence_is_shortened_around_its_value(before, after):
    document = f"{'a' * before}$25{'b' * after}"
    claim = CLAIM | {"evidence": build_evidence(document, document, "$25", index=1)}
    quote = describe_claim(claim, build_exchange(document=document)).evidence
    assert "$25" in quote
    assert len(quote.strip("…")) == 240
    assert (quote.startswith("…"), quote.endswith("…")) == (bool(before), bool(after))


GREETING = build_claim(ANSWER, "Hello.", "unsupported")
DETAILS = {
    "choice_index": 0,
    "thinking_chars": 0,
    "failed_claims": [CLAIM],
    "assertions": [{"name": "grounded", "details": {"failed_claims": [GREETING, CLAIM]}}],
}


@pytest.mark.parametrize("details", [DETAILS, select_claim_details(DETAILS)])
@pytest.mark.parametrize(
    ("reason_codes", "expected_claims"),
    [
        (["quality.too_short"], []),
        (["quality.accuracy_below_threshold"], ["Basic costs $10"]),
        (["grounded"], ["Hello.", "Basic costs $10"]),
        ([FAITHFULNESS, "grounded"], ["Hello.", "Basic costs $10"]),
    ],
)
def test_claims_of_the_given_checks_are_listed_once(details, reason_codes, expected_claims):
    descriptions = describe_failed_claims(details, reason_codes, EXCHANGE)
    assert [description.claim for description in descriptions] == expected_claims


@settings(max_examples=200)
@given(generate_mutations(DETAILS).filter(lambda details: isinstance(details, dict)))
def test_malformed_details_give_only_strings(details):
    descriptions = describe_failed_claims(details, [FAITHFULNESS, "grounded"], EXCHANGE)
    assert all(type(field) is str for description in descriptions for field in description)
