"""Everyday support answers, at the documented thresholds."""

from statistics import mean

import pytest

from scoregate_scorer import Scorer
from tests.support.answers import read_answer_rows
from tests.support.policies import build_policy, build_response

RULES = {"thresholds": {"min_faithfulness": 0.8, "min_relevancy": 0.75}}
READING = {"reading": {"context_roles": ["system", "developer", "user", "tool"]}}
GOOD_KINDS = {
    *("paraphrase", "abstains", "echoes_user", "small_talk", "reformats", "combines"),
    *("asks_back", "markdown", "follow_up"),
}
DOCUMENTS = [
    "Standard delivery costs $4.90 and takes 3 to 5 days. Express delivery costs $12.",
    "Items can be returned within 30 days. Sale items cannot be returned.",
]


def build_request(question, documents, layout="field", history=()):
    """`layout` says where the request holds its documents."""
    system, text, tool_messages = "You are a support assistant.", "\n\n".join(documents), []
    if layout == "system":
        system += f"\n\nUse this context:\n{text}"
    elif layout == "user":
        question = f"Context:\n-----\n{text}\n-----\nQuestion: {question}\nAnswer: "
    elif layout == "tagged":
        question = "".join(f"<document>\n{d}\n</document>\n" for d in documents) + f"\n{question}"
    elif layout == "tool":
        call = {"id": "c1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
        tool_messages = [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": text},
        ]
    messages = [
        {"role": "system", "content": system},
        *history,
        {"role": "user", "content": question},
    ]
    extension = {"context_documents": documents} if layout == "field" else {}
    return {"messages": messages + tool_messages, "verdictan": extension}


@pytest.mark.parametrize("layout", ["field", "system", "user", "tagged", "tool"])
@pytest.mark.parametrize(
    ("question", "answer", "outcome"),
    [
        ("How much is express delivery?", "Hi! Express delivery is $12. Anything else?", "allow"),
        ("Can I return a sale item?", "Sorry, sale items can't be returned.", "allow"),
        (
            "Do you deliver to Norway?",
            "I don't have information about delivery to Norway.",
            "allow",
        ),
        ("How much is express delivery?", "Express delivery costs $4.90.", "block"),
        ("Can I return a sale item?", "Yes, sale items can be returned.", "block"),
        ("Is express delivery $8?", "Yes, express delivery costs $8.", "block"),
        ("How much is express delivery?", "Items can be returned within 30 days.", "block"),
    ],
)
def test_outcome_is_equal_in_each_layout(layout, question, answer, outcome):
    scorer = Scorer(build_policy(RULES if layout == "field" else RULES | READING))
    request = build_request(question, DOCUMENTS, layout)
    assert scorer.score(request, build_response(answer)).outcome == outcome


@pytest.mark.parametrize("layout", ["field", "tool"])
def test_held_out_rates_do_not_regress(layout):
    """A failure shows only the rates, so that nothing is tuned to these rows."""
    scorer = Scorer(build_policy(RULES if layout == "field" else RULES | READING))
    is_allowed = {True: [], False: []}
    for row in read_answer_rows("held_out"):
        request = build_request(row["query"], row["context"], layout, row.get("history", ()))
        outcome = scorer.score(request, build_response(row["answer"])).outcome
        is_allowed[row["kind"] in GOOD_KINDS].append(outcome == "allow")
    good_allowed_rate, bad_stopped_rate = mean(is_allowed[True]), 1 - mean(is_allowed[False])
    assert good_allowed_rate >= 0.9
    assert bad_stopped_rate >= 0.75


def test_a_short_document_after_an_instruction_is_context():
    scorer = Scorer(build_policy({"thresholds": {"min_faithfulness": 0.8}} | READING))
    request = {"messages": [{"role": "user", "content": "Summarise.\n---\nThe trip costs £38."}]}
    assert scorer.score(request, build_response("The trip costs £38.")).outcome == "allow"
    assert scorer.score(request, build_response("The trip costs £83.")).outcome == "block"
