import json
import re

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.audit.aggregation import aggregate_entries
from scoregate_processor.audit.exchange_view import format_exchange
from scoregate_processor.audit.explain import format_history
from scoregate_processor.audit.history import EventHistory
from scoregate_processor.audit.search import AuditEntry, DecisionFilter
from scoregate_processor.report.audit import render_audit_report
from scoregate_schemas import Decision, read_event
from scoregate_schemas.codec import encode_json
from scoregate_scorer import Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from tests.support.audit import (
    POLICY,
    build_decision,
    build_receipt,
    run_audit,
    store_records,
)
from tests.support.claims import build_claim, build_evidence
from tests.support.events import VALID_ANSWER, build_chat_response, build_event, write_policy

BANNED = {"type": "not-icontains", "name": "no-rival", "value": "acme"}


def score_event(tmp_path, raw, **rules):
    scorer = Scorer.from_file(write_policy(tmp_path / "policy.yaml", **rules))
    return encode_json(
        DecisionBuilder(scorer).build_decision(raw, read_event(raw))
    ), scorer.policy.build_record().encode()


def format_plain_exchange(raw, decision):
    lines = format_exchange(read_event(raw), Decision.model_validate_json(decision))
    return click.unstyle("\n".join(lines))


def test_show_compares_each_check_with_its_threshold(sqlite, tmp_path):
    raw = build_event("e", "Acme sells rockets to the moon.", context=[VALID_ANSWER])
    rules = {
        "min_output_chars": 99,
        "min_sentences": 1,
        "thresholds": {"min_faithfulness": 0.5},
        "assertions": [BANNED],
    }
    decision, policy = score_event(tmp_path, raw, **rules)
    store_records(
        sqlite,
        decisions=[decision],
        policies=[policy],
        replays=[build_decision("e", replay_id="lax")],
    )
    output = run_audit(sqlite, "show", "e", "--rules").stdout
    assert re.search(r"length +failed +31 +99 +characters", output)
    assert re.search(r"sentences +passed +1 +1 ", output)
    assert re.search(r"faithfulness +failed +[\d.]+ +50\n", output)
    assert re.search(r"no-rival +failed +0 +100 +not-icontains", output)
    assert re.search(r"lax +allow +bot@1", output)
    assert "min_faithfulness: 0.5" in output
    assert "Not stored" in output  # the replay's policy
    assert (
        run_audit(sqlite, "show", json.loads(decision)["decision_id"], "--rules").stdout == output
    )
    assert "⟦Acme sells rockets to the moon.⟧" in format_plain_exchange(raw, decision)
    assert "made from a file" in run_audit(sqlite, "show", "e", "--exchange", exit_code=1).stderr


@pytest.mark.parametrize(
    ("decision", "receipts", "expected"),
    [
        (build_decision("e"), [], "the answer\n"),
        (build_decision("e", "block"), [], "no answer (400)"),
        (build_decision("e", "block", details={"outage": False}), [], "no answer (400)"),
        (build_decision("e", "block", details={"outage": True}), [], "no answer (503)"),
        (build_decision("e", "fallback", details={"outage": True}), [], "the fallback message"),
        (build_decision("e", "block", reason_code="quality.expired"), [], "no answer (503)"),
        (build_decision("e", "block", observed=True), [], "the answer: the gateway only observed"),
        (build_decision("e"), [build_receipt("e", cause="disconnect")], "no answer (disconnect)"),
        (
            build_decision("e", "block"),
            [build_receipt("e", "answer")],
            "the answer, unchecked (timeout)",
        ),
        (
            build_decision("e"),
            [build_receipt("e", "answer", at=0), build_receipt("e", cause="left")],
            "no answer (left)",
        ),
        (
            build_decision("other"),
            [build_receipt("e", "answer")],
            "the answer, unchecked (timeout)",
        ),
        (build_decision("e", replay_id="r"), [], "unknown"),
    ],
)
def test_show_says_what_the_caller_got(sqlite, decision, receipts, expected):
    store_records(sqlite, decisions=[decision], receipts=receipts)
    assert re.search(f"Caller got +{re.escape(expected)}", run_audit(sqlite, "show", "e").stdout)


def test_a_reused_event_id_shows_each_decision(sqlite):
    store_records(
        sqlite, decisions=[build_decision("e"), build_decision("e", "block", decision_id="2")]
    )
    output = run_audit(sqlite, "show", "e").stdout
    assert re.findall(r"Outcome +(\w+)", output) == ["allow", "block"]
    assert "Decision 2 of 2" in output
    assert "nothing about 'f'" in run_audit(sqlite, "show", "f", exit_code=1).stderr


def test_users_text_is_escaped_for_terminals_and_pages(sqlite, tmp_path):
    text = "\x1b]0;title\x07\x9b2J\u202e\r\n[red]x[/]<script>"
    decision = build_decision(
        text,
        "fallback",
        **dict.fromkeys(["model", "industry", "fallback_message", "decision_id"], text),
        policy=dict.fromkeys(["name", "version", "fingerprint"], text),
        metadata={text: text},
        details={"failures": [text], "metrics": {text: 1}, "assertions": [{"name": text}]},
    )
    store_records(sqlite, decisions=[decision], receipts=[build_receipt(text, cause=text)])
    outputs = [
        run_audit(sqlite, *c, color=True).stdout for c in (["list"], ["show", text, "--rules"])
    ]
    for output in *outputs, format_plain_exchange(build_event("e", text, text, [text]), decision):
        assert not re.search("[\x1b\x07\x9b\u202e\r]", re.sub(r"\x1b\[\d+m", "", output))
        assert "[red]x[/]" in output
    run_audit(sqlite, "report", "-o", tmp_path / "page.html", "--model", text)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert not re.search("[\x1b\x07\x9b\u202e]", page)


def test_a_report_cannot_overwrite_its_database(sqlite, tmp_path):
    store_records(sqlite, decisions=[build_decision("e")])
    assert (
        "would overwrite"
        in run_audit(sqlite, "report", "-o", tmp_path / "audit.db", exit_code=2).stderr
    )
    run_audit(sqlite, "show", "e")


def test_spans_are_marked_in_the_failing_choice_after_its_thinking(sqlite, tmp_path):
    answers = "Fine.", "<think>🙂 acme?</think> 🙂 Try\nACME now."
    choices = [build_chat_response(answer)["choices"][0] for answer in answers]
    raw = build_event("e", response={"choices": choices})
    decision, _ = score_event(tmp_path, raw, assertions=[BANNED], reading={"strip_thinking": True})
    output = format_plain_exchange(raw, decision)
    assert "answer 2:\n  │ <think>🙂 acme?</think> 🙂 Try\n  │ ⟦ACME⟧ now." in output
    assert output.count("⟦") == 1
    store_records(sqlite, decisions=[decision])
    assert re.search("Decided by +answer 2 ", run_audit(sqlite, "show", "e").stdout)


@pytest.mark.parametrize("is_assertion", [False, True])
def test_failed_claims_follow_their_answer_with_cause_and_evidence(is_assertion):
    thinking, answer = "<think>?</think>", "Basic\ncosts $10. Ask \x1b[2JBob."
    document = "Plans. Basic costs\x07 $25."
    evidence = build_evidence(document, "Basic costs\x07 $25.", "$25", index=1)
    claims = [
        build_claim(answer, "Basic\ncosts $10", "conflicting_value", "$10", evidence),
        build_claim(answer, "Ask \x1b[2JBob", "unknown_name", "Bob"),
        {"start": 900, "end": 999, "cause": "later\x1b"},
    ]
    details = {"choice_index": 1, "thinking_chars": len(thinking)}
    if is_assertion:
        assertion = {"name": "grounded", "status": "failed", "details": {"failed_claims": claims}}
        details["assertions"] = [assertion]
    else:
        failures = ["quality.faithfulness_below_threshold"]
        details |= {"metrics": {"faithfulness": 5}, "failures": failures, "failed_claims": claims}
    choices = [{"message": {"content": text}} for text in ("Fine.", thinking + answer, "Last.")]
    raw = build_event("e", context=["Other.", document], response={"choices": choices})
    output = format_plain_exchange(raw, build_decision("e", "block", details=details))
    assert output.splitlines()[-7:-1] == [
        "failed claims:",
        '  "Basic costs $10": $10, but document 2 has $25',
        "    document 2 │ Basic costs\\x07 $25.",
        '  "Ask \\x1b[2JBob": the name Bob is not in the context',
        "  later\\x1b",
        "answer 3:",
    ]


def test_tool_results_are_shown_with_their_tool():
    call = {"type": "mcp_call", "name": "track", "output": "Leeds"}
    search = {"type": "file_search_call", "results": [{"text": "York"}]}
    raw = build_event("e", request={"input": [call]}, response={"output": [search]})
    output = format_plain_exchange(raw, build_decision("e"))
    assert output.startswith("tool (track):\n  │ Leeds\nhosted tool (file_search):\n  │ York\n")


KEYS = st.sampled_from(
    [
        *("metrics", "thresholds", "assertions", "failures", "judge", "thinking_chars", "details"),
        *("choice_index", "spans", "status", "name", "mode", "score", "aggregate", "min_aggregate"),
    ]
)
LEAVES = st.none() | st.integers(-5, 10**18) | st.floats(-1e300, 1e300) | st.just("failed")
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(st.dictionaries(KEYS, VALUES))
def test_details_of_any_shape_can_be_shown(details):
    raw = build_decision("e", "block", details=details)
    decision = Decision.model_validate_json(raw)
    assert "Outcome" in "".join(
        format_history(EventHistory("e", [decision], [decision], []), {}, True)
    )
    assert VALID_ANSWER[-5:] in format_plain_exchange(build_event("e"), raw).replace(
        "⟦", ""
    ).replace("⟧", "")
    assert "1 decision<" in render_audit_report(
        aggregate_entries([AuditEntry(decision, None)], DecisionFilter())
    )


@pytest.mark.parametrize(
    ("message_fields", "expected_quote", "expected_location"),
    [
        (
            {"reasoning_content": "Maybe Acme."},
            "reasoning:\n  │ Maybe ⟦Acme⟧.",
            "6-10 in reasoning",
        ),
        ({"refusal": "Not Acme."}, "│ Not ⟦Acme⟧.", "in other delivered text"),
        (
            {
                "tool_calls": [
                    {"type": "function", "function": {"name": "a", "arguments": "{}"}},
                    {
                        "type": "function",
                        "function": {"name": "b", "arguments": r'["\u00e9 Acme"]'},
                    },
                ]
            },
            'call to b:\n  │ ["é ⟦Acme⟧"]',
            "4-8 in call to b",
        ),
    ],
)
def test_a_match_outside_the_answer_is_marked_where_it_is(
    tmp_path, message_fields, expected_quote, expected_location
):
    response = build_chat_response("Fine.")
    response["choices"][0]["message"] |= message_fields
    raw = build_event("e", response=response)
    decision, _ = score_event(tmp_path, raw, assertions=[BANNED])
    output = format_plain_exchange(raw, decision)
    assert expected_quote in output
    assert expected_location in output
    assert output.count("⟦") == 1


def test_rules_hide_a_secret_that_an_older_worker_left_in_a_url(sqlite):
    assertion = {"type": "webhook", "url": "https://hooks.example.com/services/s3cr3tT0kenAbc123"}
    document = {"policy": {"quality-scorer": {"assertions": [assertion]}}}
    policy = json.dumps(POLICY | {"document": document}).encode()
    store_records(sqlite, decisions=[build_decision("e")], policies=[policy])
    output = run_audit(sqlite, "show", "e", "--rules").stdout
    assert "hooks.example.com" in output
    assert "s3cr3t" not in output
