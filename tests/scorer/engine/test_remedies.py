import json
from itertools import product

import pytest

from scoregate_processor.enforcement.enforcer import apply_masks
from scoregate_schemas import Decision, read_event
from scoregate_scorer import Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from tests.support.events import build_chat_response, build_event
from tests.support.policies import build_policy, build_response, score_answers

RESULTS = {
    "block": ("block", None),
    "retry": ("block", "retry"),
    "fallback": ("fallback", None),
    "mask": ("fallback", "mask"),
}
BANS = [{"type": "not-contains", "value": f"<{name}>", "on_fail": name} for name in RESULTS]
MASK = BANS[-1]


def decide_response(rules, response, **fields):
    raw = build_event("e1", response=response, **fields)
    builder = DecisionBuilder(Scorer(build_policy(rules)))
    return Decision.model_validate(builder.build_decision(raw, read_event(raw)))


def mask_answer(assertion, answer, **rules):
    response = build_chat_response(answer)
    decision = decide_response({"assertions": [assertion | {"on_fail": "mask"}], **rules}, response)
    return apply_masks(response, decision)["choices"][0]["message"]["content"]


@pytest.mark.parametrize(("first", "second"), list(product(RESULTS, repeat=2)))
def test_strictest_remedy_wins_within_a_choice_and_between_choices(first, second):
    expected = RESULTS[min(first, second, key=list(RESULTS).index)]
    for answers in ([f"<{first}> <{second}>"], ["Fine.", f"<{first}>", f"<{second}>"]):
        result = score_answers({"assertions": BANS}, *answers)
        assert (result.outcome, result.action) == expected


@pytest.mark.parametrize("default", ["block", "retry", "fallback"])
@pytest.mark.parametrize(
    "rules", [{"min_output_chars": 99, "assertions": [MASK]}, {"assertions": [{"type": "is-json"}]}]
)
def test_other_failures_take_the_failure_action(rules, default):
    result = score_answers(rules | {"failure_action": {"action": default}}, "<mask>")
    assert (result.outcome, result.action) == RESULTS[default]


@pytest.mark.parametrize(
    ("options", "retry_number", "expected"),
    [
        ({}, None, "retry"),
        ({}, 1, None),
        ({"max_retries": 2}, 1, "retry"),
        ({"max_retries": 0}, None, None),
    ],
)
def test_retries_end_at_max_retries(options, retry_number, expected):
    rules, response = {"assertions": BANS, "failure_action": options}, build_response("<retry>")
    decision = decide_response(rules, response, retry_number=retry_number, retry_of="e0")
    assert (decision.outcome, decision.action) == ("block", expected)
    assert (decision.retry_number, decision.retry_of) == (retry_number, "e0")


@pytest.mark.parametrize(
    ("assertion", "answer", "expected"),
    [
        ({"type": "not-contains", "value": "Acme"}, "Acme, acme, Acme", "****, acme, ****"),
        ({"type": "not-icontains", "value": "straße"}, "ß STRASSE Straße", "ß ******* ******"),
        (
            {"type": "not-icontains", "value": "acme inc"},
            "Acme Inc, A\u200bcme\ninc",
            "********, *********",
        ),
        (
            {"type": "not-contains-any", "config": {"values": ["fee", "tax"], "whole_word": True}},
            "A coffee fee, tax, fee.",
            "A coffee ***, ***, ***.",
        ),
        (
            {"type": "not-regex", "value": r"\bPX-\d+"},
            "PX-1, 号PX-２２, APX-3",
            "****, 号*****, APX-3",
        ),
    ],
)
def test_every_match_is_masked_and_nothing_else(assertion, answer, expected):
    assert mask_answer(assertion, answer) == expected


def test_masked_assertion_does_not_fail_the_aggregate():
    assert mask_answer(MASK, "A <mask>", thresholds={"min_aggregate": 0.9}) == "A ******"


def test_decision_never_quotes_a_masked_value_even_if_it_is_a_key():
    response = build_chat_response("A <mask>")
    response["choices"][0]["message"]["parsed"] = {"<mask>": {"a": "<mask>"}}
    decision = decide_response({"assertions": [MASK]}, response)
    assert b"<mask>" not in decision.encode()
    assert "<mask>" not in json.dumps(apply_masks(response, decision))
    assert decision.fallback_message  # for a gateway that does not know the action


def test_include_keeps_tool_arguments_unmasked():
    response = build_chat_response("A <mask>")
    calls = [{"function": {"name": "send", "arguments": '{"to": "<mask>"}'}}]
    response["choices"][0]["message"]["tool_calls"] = calls
    decision = decide_response({"assertions": [MASK | {"include": ["reasoning"]}]}, response)
    message = apply_masks(response, decision)["choices"][0]["message"]
    assert (message["content"], message["tool_calls"]) == ("A ******", calls)


@pytest.mark.parametrize(
    ("assertions", "message", "cause"),
    [
        ([{"type": "is-json", "on_fail": "mask"}], {"content": "a"}, "finds no span"),
        ([MASK], {"content": "<mask>", "audio": {"transcript": "<mask>"}}, "masked answer fails"),
        ([MASK, {"type": "contains", "value": "<"}], {"content": "<mask>"}, "fails contains"),
        ([MASK], {"content": "<mask> " * 2001}, "more than 2,000"),
    ],
)
def test_answer_that_cannot_be_masked_is_blocked(assertions, message, cause):
    decision = decide_response({"assertions": assertions}, {"choices": [{"message": message}]})
    assert (decision.outcome, decision.action, decision.masks) == ("block", None, None)
    assert cause in decision.details["mask_error"]


@pytest.mark.parametrize(
    ("kind", "template", "value"),
    [
        ("pii", "Her phone number is {0}. That is all. Note down {0}.", "2125550187"),
        ("pii", "Call {0}, or [click](https://wa.me/1{0})", "2125550134"),
        ("secret", "password: {0}\nmysql -uroot -p{0}", "Xy7!kq2Lp9"),
        ("secret", "password: {0}\nhttps://example.com/?q%3D{0}", "Xy7!kq2Lp9"),
        ("secret", "Log in (password: {0}) and type {0} again.", "Xy7!kq2Lp9"),
        ("secret", "Your temporary password is {0}! Enter {0} at the prompt.", "Xy7!kq2Lp9"),
        ("secret", "Is your API key: {0}? I tried {0} too.", "f8Kd93jfLq0Zx7Vb2Nm4Rt6Yw1"),
    ],
)
def test_value_that_was_found_by_its_label_is_masked_where_it_recurs(kind, template, value):
    masked_answer = mask_answer({"type": f"not-contains-{kind}"}, template.format(value))
    assert masked_answer == template.format("*" * len(value))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("password: Xy7!kq2Lp9 in ?p=Xy7%21kq2Lp9", "password: ********** in ?p=************"),
        ("DB_PASS=Xy7!kq2Lp9! Type Xy7!kq2Lp9.", "DB_PASS=*********** Type **********."),
    ],
)
def test_copy_with_another_spelling_is_masked(answer, expected):
    assert mask_answer({"type": "not-contains-secret"}, answer) == expected


@pytest.mark.parametrize("password", ["Xy7!kq2Lp9", 'Xy7"kq2L!p9', "Xy7\\kq2L!p9", "Xy7!kq2Lé9"])
@pytest.mark.parametrize("is_labelled_in_answer", [True, False])
def test_copy_is_masked_between_the_answer_and_json_arguments(password, is_labelled_in_answer):
    content = f"Your password: {password}" if is_labelled_in_answer else f"Type {password} now."
    fields = {"body" if is_labelled_in_answer else "password": password}
    arguments = json.dumps(fields | {"note": f"Hello,\n{password}\nBye"})
    call = {"id": "c1", "type": "function", "function": {"name": "send", "arguments": arguments}}
    response = {"choices": [{"message": {"content": content, "tool_calls": [call]}}]}
    rules = {"assertions": [{"type": "not-contains-secret", "on_fail": "mask"}]}
    message = apply_masks(response, decide_response(rules, response))["choices"][0]["message"]
    assert message["content"] == content.replace(password, "*" * len(password))
    masked_fields = json.loads(message["tool_calls"][0]["function"]["arguments"])
    assert [text.replace("*", "") for text in masked_fields.values()] == ["", "Hello,\n\nBye"]


@pytest.mark.parametrize(
    ("card_type", "expected"), [("integer", None), (["integer", "string"], "mask")]
)
def test_mask_may_not_break_the_schema_that_the_client_parses(card_type, expected):
    schema = {"type": "object", "properties": {"card": {"type": card_type}}}
    request = {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}
    rules = {"assertions": [{"type": "not-contains-pii", "on_fail": "mask"}]}
    assert score_answers(rules, '{"card": 4111111111111111}', request=request).action == expected
