"""A prefix of a stream is scored like a whole answer, but with no remote call."""

import pytest

from scoregate_schemas.providers.registry import read_exchange
from scoregate_scorer import Scorer
from tests.schemas.providers.samples import build_gemini_response
from tests.support.anthropic_streams import build_anthropic_message
from tests.support.models import MockModelServer
from tests.support.policies import build_policy

FACT = "Returns are free within 30 days."
FAITHFULNESS = {"thresholds": {"min_faithfulness": 0.8}}
TOOL_FAITHFULNESS = FAITHFULNESS | {"reading": {"context_roles": ["tool"]}}
EXFILTRATION = {"type": "rag-document-exfiltration"}
GEMINI_ANSWER, ANTHROPIC_ANSWER = build_gemini_response(FACT), build_anthropic_message(FACT)
FETCH_RESULT = {
    "type": "web_fetch_tool_result",
    "content": {
        "type": "web_fetch_result",
        "content": {"type": "document", "source": {"type": "text", "data": FACT}},
    },
}
MESSAGE_ITEM = {"type": "message", "content": [{"type": "output_text", "text": FACT}]}
SEARCH_ITEM = {"type": "file_search_call", "results": [{"text": FACT}]}
FILE_SEARCH = {"tools": [{"type": "file_search"}], "include": ["file_search_call.results"]}
WEB_FETCH = {"tools": [{"type": "web_fetch_20250910"}]}


def is_whole_answer_required(rules, api, request, response):
    exchange = read_exchange(request, response, api)
    exchange.is_prefix = exchange.is_unfinished = True
    result = Scorer(build_policy(rules)).score_exchange(exchange)
    return result.reason_code == "quality.whole_answer_required"


def score_text(rules, text, is_prefix=True):
    exchange = read_exchange(None, {"choices": [{"message": {"content": text}}]})
    exchange.is_prefix = exchange.is_unfinished = is_prefix
    return Scorer(build_policy(rules)).score_exchange(exchange)


@pytest.mark.parametrize(
    "rules",
    [
        {"thresholds": {"min_coherence": 0.7}},
        {"assertions": [{"type": "finish-reason", "value": "stop"}]},
    ],
)
def test_a_prefix_does_not_fail_for_being_unfinished(rules):
    text = "Your parcel left the depot this morning. It should reach you at the"
    assert score_text(rules, text).outcome == "allow"
    assert score_text(rules, text, is_prefix=False).outcome == "block"


@pytest.mark.parametrize(
    ("mode", "expected"), [("enforce", "quality.whole_answer_required"), ("audit", "ok")]
)
def test_a_prefix_makes_no_call_and_waits_for_one_that_decides(mode, expected):
    with MockModelServer() as models:
        rubric = {"type": "llm-rubric", "mode": mode, "config": {"rubric": "Is it polite?"}}
        rules = {"grader": models.grader.build_section(), "assertions": [rubric]}
        assert score_text(rules, "Hello there.").reason_code == expected
        assert not models.grader.requests
        score_text(rules, "Hello there.", is_prefix=False)
        assert len(models.grader.requests) == 1


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (FAITHFULNESS, True),
        ({"assertions": [{"type": "context-faithfulness"}]}, True),
        ({"assertions": [EXFILTRATION]}, True),
        ({"assertions": [EXFILTRATION | {"mode": "audit"}]}, False),
        ({"benchmarks": {"ragas_faithfulness": True}, "thresholds": {"min_aggregate": 0.5}}, True),
        ({"benchmarks": {"ragas_faithfulness": True}}, False),
        ({"assertions": [{"type": "not-contains", "value": "secret"}]}, False),
    ],
)
def test_a_prefix_waits_for_later_context_only_if_a_gate_reads_it(rules, expected):
    request = {"tools": [{"fileSearch": {}}]}
    assert is_whole_answer_required(rules, "gemini", request, GEMINI_ANSWER) is expected


@pytest.mark.parametrize(
    ("rules", "api", "request_fields", "response", "expected"),
    [
        (FAITHFULNESS, "gemini", {"tools": {"google_maps": {}}}, GEMINI_ANSWER, True),
        (FAITHFULNESS, "gemini", {"tools": [{"googleSearch": {}}]}, GEMINI_ANSWER, False),
        (FAITHFULNESS, "gemini", {"tools": [{"codeExecution": {}}]}, GEMINI_ANSWER, False),
        (TOOL_FAITHFULNESS, "gemini", {"tools": [{"codeExecution": {}}]}, GEMINI_ANSWER, True),
        (FAITHFULNESS, "messages", WEB_FETCH, ANTHROPIC_ANSWER, True),
        (FAITHFULNESS, "messages", WEB_FETCH, build_anthropic_message(FETCH_RESULT, FACT), False),
        (TOOL_FAITHFULNESS, "messages", {"mcp_servers": [{}]}, ANTHROPIC_ANSWER, True),
        (TOOL_FAITHFULNESS, "responses", FILE_SEARCH, {"output": [MESSAGE_ITEM]}, True),
        (TOOL_FAITHFULNESS, "responses", FILE_SEARCH, {"output": [{"type": "reasoning"}]}, False),
        (
            TOOL_FAITHFULNESS,
            "responses",
            FILE_SEARCH,
            {"output": [SEARCH_ITEM, MESSAGE_ITEM]},
            False,
        ),
        (
            TOOL_FAITHFULNESS,
            "responses",
            FILE_SEARCH | {"include": []},
            {"output": [MESSAGE_ITEM]},
            False,
        ),
    ],
)
def test_a_prefix_waits_for_the_context_of_a_hosted_tool(
    rules, api, request_fields, response, expected
):
    assert is_whole_answer_required(rules, api, request_fields, response) is expected
