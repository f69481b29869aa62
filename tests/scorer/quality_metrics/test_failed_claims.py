"""`failed_claims` gives each claim's cause, and its evidence as offsets in the exchange."""

import pytest

from scoregate_scorer import Scorer
from tests.support.claims import build_claim, build_evidence
from tests.support.policies import build_policy, build_response, score_answers

RULES = {
    "thresholds": {"min_faithfulness": 0.8},
    "reading": {"context_roles": ["system", "user", "tool"]},
}
OTHER_DOCUMENT = "Our vans are electric."
QUESTION = {"role": "user", "content": "Can you help?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "refund_order", "arguments": "{}"}}
CALL_MESSAGE = {"role": "assistant", "content": None, "tool_calls": [CALL]}
ANSWER, PASSAGE = "The basic plan costs $10.", "The basic plan costs $25."
DOCUMENT = f"👍 Drivers rest on Sundays. {PASSAGE}"


def list_failed_claims(answer, documents=(), messages=(QUESTION,)):
    request = {"messages": list(messages), "verdictan": {"context_documents": list(documents)}}
    result = score_answers(RULES, answer, request=request)
    assert result.outcome == "block"
    return result.details["failed_claims"]


@pytest.mark.parametrize(
    ("cause", "answer", "value", "passage", "known_value"),
    [
        ("unknown_value", "Returns are free for 90 days.", "90 days", "Returns are free.", None),
        ("conflicting_value", ANSWER, "$10", PASSAGE, "$25"),
        ("conflicting_unit", "The limit is 20 lb.", "20 lb", "The limit is 20 kg.", "20 kg"),
        (
            "conflicting_limit",
            "Orders under $50 ship free.",
            "under $50",
            "Orders over $50 ship free.",
            "over $50",
        ),
        (
            "unknown_name",
            "The parcel left the Bristol depot.",
            "Bristol",
            "The parcel left the Leeds depot.",
            None,
        ),
        ("negation", "The parcel is insured.", None, "The parcel is not insured.", None),
        (
            "opposite",
            "Ticket prices decreased.",
            "decreased",
            "Ticket prices increased.",
            "increased",
        ),
        (
            "dropped_condition",
            "Returns are always free.",
            None,
            "Returns are free if the seal is intact.",
            "if the seal is intact",
        ),
        (
            "unsupported",
            "The parcel contains frozen penguin costumes.",
            None,
            "The parcel is insured.",
            None,
        ),
    ],
)
def test_cause_and_offsets_are_reported(cause, answer, value, passage, known_value):
    document = f"Drivers rest on Sundays. {passage}"
    evidence = build_evidence(document, passage, known_value, index=1)
    full_answer = f"{OTHER_DOCUMENT} {answer}"
    assert list_failed_claims(full_answer, [OTHER_DOCUMENT, document]) == [
        build_claim(full_answer, answer, cause, value, evidence)
    ]


def test_success_claimed_after_a_failed_tool_call_points_to_the_result():
    result = {"role": "tool", "tool_call_id": "c1", "content": '{"error": "payment declined"}'}
    messages = [QUESTION, CALL_MESSAGE, result]
    [claim] = list_failed_claims("I have refunded your order.", messages=messages)
    assert claim["cause"] == "failed_tool"
    assert (claim["evidence"]["source"], claim["evidence"]["index"]) == ("message", 2)


@pytest.mark.parametrize(
    ("messages", "index"),
    [
        ([{"role": "system", "content": DOCUMENT}, QUESTION], 0),
        ([{"role": "user", "content": f"What does it cost?\n<doc>\n{DOCUMENT}\n</doc>"}], 0),
        ([QUESTION, CALL_MESSAGE, {"role": "tool", "tool_call_id": "c1", "content": DOCUMENT}], 2),
    ],
    ids=["system", "user", "tool"],
)
def test_evidence_is_located_in_a_message(messages, index):
    [claim] = list_failed_claims(ANSWER, [OTHER_DOCUMENT], messages)
    text = messages[index]["content"]
    assert claim["evidence"] == build_evidence(text, PASSAGE, "$25", "message", index)


def test_evidence_is_located_in_a_hosted_tool_result():
    output = [
        *(
            {"type": "file_search_call", "results": [{"text": t}]}
            for t in (OTHER_DOCUMENT, DOCUMENT)
        ),
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": ANSWER}],
        },
    ]
    result = Scorer(build_policy(RULES)).score({"input": "What does it cost?"}, {"output": output})
    [claim] = result.details["failed_claims"]
    assert claim["evidence"] == build_evidence(DOCUMENT, PASSAGE, "$25", "hosted_tool_result", 1)


@pytest.mark.parametrize(
    ("text", "outcome"), [(ANSWER, "block"), (PASSAGE, "allow"), (None, "allow")]
)
def test_text_beside_a_tool_call_is_grounded(text, outcome):
    response = build_response(text)
    response["choices"][0]["message"]["tool_calls"] = [CALL]
    request = {"messages": [QUESTION], "verdictan": {"context_documents": [DOCUMENT]}}
    result = Scorer(build_policy(RULES)).score(request, response)
    assert (result.outcome, "failed_claims" in result.details) == (outcome, outcome == "block")
