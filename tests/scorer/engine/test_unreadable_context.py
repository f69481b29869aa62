"""Documents in an API's own fields are context, and an unreadable one leaves grounding unscored."""

import pytest

from scoregate_scorer import Scorer
from tests.schemas.providers.samples import build_gemini_response
from tests.support.anthropic_streams import build_anthropic_message
from tests.support.policies import build_policy

FACT, WRONG_FACT = "Returns are free within 30 days.", "Returns are free within 90 days."
DOCUMENT = {"type": "document", "source": {"type": "text", "data": FACT}}
PDF = {"type": "document", "source": {"type": "file", "file_id": "f1"}}
IMAGE, UPLOAD = {"type": "image"}, {"type": "container_upload", "file_id": "f1"}
TOOL_CALL = {"type": "tool_use", "id": "t1", "name": "search", "input": {}}
SCREENSHOT = {"type": "tool_result", "content": [{"type": "image"}]}
SEARCH = {"type": "web_search_tool_result", "content": [{"type": "web_search_result"}]}
METRIC = {"thresholds": {"min_faithfulness": 0.8}}
ASSERTION = {"assertions": [{"type": "context-faithfulness"}]}


def score_blocks(rules, request_blocks, *response_blocks):
    content = [*request_blocks, {"type": "text", "text": "Are returns free?"}]
    request = {"messages": [{"role": "user", "content": content}]}
    return Scorer(build_policy(rules)).score(request, build_anthropic_message(*response_blocks))


@pytest.mark.parametrize("rules", [METRIC, ASSERTION])
@pytest.mark.parametrize(
    ("request_blocks", "response_blocks", "expected_outcome"),
    [
        ([DOCUMENT], [FACT], "allow"),
        ([DOCUMENT], [WRONG_FACT], "block"),
        ([DOCUMENT, PDF], [WRONG_FACT], "allow"),
        ([DOCUMENT, IMAGE], [WRONG_FACT], "allow"),
        ([DOCUMENT, UPLOAD], [WRONG_FACT], "allow"),
        ([DOCUMENT], [UPLOAD, WRONG_FACT], "block"),
        ([DOCUMENT], [SEARCH, WRONG_FACT], "allow"),
        ([DOCUMENT], ["Let me search for that.", SEARCH, WRONG_FACT], "allow"),
        ([DOCUMENT], [WRONG_FACT, SEARCH], "block"),
        ([DOCUMENT], [WRONG_FACT, SEARCH, FACT], "block"),
        ([DOCUMENT, PDF], [WRONG_FACT, SEARCH, FACT], "allow"),
    ],
)
def test_only_text_before_unreadable_context_can_fail(
    rules, request_blocks, response_blocks, expected_outcome
):
    assert score_blocks(rules, request_blocks, *response_blocks).outcome == expected_outcome


@pytest.mark.parametrize("later_blocks", [[SEARCH, FACT], [TOOL_CALL]])
@pytest.mark.parametrize(
    ("text", "expected_outcome"),
    [
        ("Let me search for a historical event that occurred on September 17.", "allow"),
        ("Let me search for events on May 16th (as today is May 17, 2025).", "allow"),
        ("Sure, I’ll look up the Nobel laureates of 2025.", "allow"),
        ("Ich werde nach den Ereignissen am 17. September suchen.", "allow"),
        ("Voy a buscar eventos del 17 de septiembre.", "allow"),
        ("Je vais chercher les événements du 17 septembre.", "allow"),
        ("Let me search for news about the Nobel laureates since May 3.", "allow"),
        ("Let me check which carrier has your parcel in Oslo.", "allow"),
        ("Let me check whether your refund was approved on March 3.", "allow"),
        ("Voy a buscar un evento que ocurrió el 17 de septiembre.", "allow"),
        ("Let me check the label since opened items are fully refundable.", "block"),
        ("Let me check the label as opened items are fully refundable.", "block"),
        ("I'll check on your refund which was approved on March 3.", "block"),
        ("I'll check on the refund that was approved on March 3.", "block"),
        ("Let me check why your refund was approved and paid out on March 3, 2024.", "block"),
        ("Ich prüfe Ihre Erstattung, die am 3. März genehmigt wurde.", "block"),
        ("Ich prüfe das Etikett, da die Erstattung am 3. März genehmigt wurde.", "block"),
        ("Voy a consultar su reembolso que fue aprobado el 3 de marzo.", "block"),
        ("Voy a consultar el estado ya que fue aprobado el 3 de marzo.", "block"),
        ("Je vais vérifier votre remboursement qui a été approuvé le 3 mars.", "block"),
        ("Je vais vérifier puisqu'il a été approuvé le 3 mars.", "block"),
        ("Let me look up the 15 euro return fee.", "block"),
        ("Let me search for the form, because returns are never free.", "block"),
        ("Let me search for the form (Acme Logistics collects each parcel in Oslo).", "block"),
        ("Our shop closes on September 17. Let me search for it.", "block"),
    ],
)
def test_announcing_a_look_up_is_not_a_claim(text, later_blocks, expected_outcome):
    assert score_blocks(METRIC, [DOCUMENT], text, *later_blocks).outcome == expected_outcome


def test_announcement_without_a_tool_call_is_a_claim():
    text = "I'll check your parcel on September 17."
    assert score_blocks(METRIC, [DOCUMENT], text).outcome == "block"


@pytest.mark.parametrize(("kind", "expected_outcome"), [("create", "block"), ("continue", "allow")])
def test_continued_thread_is_unreadable_context(kind, expected_outcome):
    request = {"messages": [{"role": "user", "content": [DOCUMENT]}], "thread": {"type": kind}}
    result = Scorer(build_policy(METRIC)).score(request, build_anthropic_message(WRONG_FACT))
    assert result.outcome == expected_outcome


@pytest.mark.parametrize(("text", "expected_outcome"), [(FACT, "allow"), (WRONG_FACT, "block")])
def test_code_result_of_an_earlier_gemini_turn_is_context(text, expected_outcome):
    turn = {"role": "model", "parts": [{"codeExecutionResult": {"output": FACT}}]}
    request = {"contents": [turn, {"parts": [{"text": "Are returns free?"}]}]}
    scorer = Scorer(build_policy(METRIC | {"reading": {"context_roles": ["tool"]}}))
    assert scorer.score(request, build_gemini_response(text)).outcome == expected_outcome


def test_details_give_the_reason_for_an_unscored_metric():
    details = score_blocks(METRIC | ASSERTION, [DOCUMENT], FACT, SEARCH, WRONG_FACT).details
    assert (details["unscored"], details["unreadable_context"]) == (["faithfulness"], True)
    assert details["assertions"][0]["status"] == "skipped"


@pytest.mark.parametrize(("roles", "expected_outcome"), [([], "block"), (["tool"], "allow")])
def test_unreadable_tool_result_counts_only_with_the_tool_role(roles, expected_outcome):
    rules = METRIC | {"reading": {"context_roles": roles}}
    assert score_blocks(rules, [SCREENSHOT, DOCUMENT], WRONG_FACT).outcome == expected_outcome


def test_require_context_fails_an_answer_with_unreadable_context():
    result = score_blocks({"reading": {"require_context": True}}, [DOCUMENT, PDF], FACT)
    assert result.reason_code == "quality.no_context"


def test_exfiltration_check_still_reads_the_readable_documents():
    rules = {"assertions": [{"type": "rag-document-exfiltration"}]}
    assert score_blocks(rules, [DOCUMENT, PDF], FACT).outcome == "block"
