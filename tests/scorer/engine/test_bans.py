"""Which of a choice's texts an assertion reads, and where it reports a match."""

import pytest

from scoregate_schemas.details_reader import list_check_results
from scoregate_schemas.providers.registry import read_exchange
from scoregate_scorer import Scorer
from tests.support.policies import build_policy

BAN = {"type": "not-icontains", "value": "heron"}
CALLS = [
    {"function": {"name": "find", "arguments": "{}"}},
    {"function": {"name": "send", "arguments": r'{"text": "a\n\u0068eron"}'}},
]
MESSAGES = {
    "answer": {"content": "<think>Hmm.</think> A heron.", "reasoning_content": "Be brief."},
    "thinking": {"content": "<think>A heron?</think>Fine."},
    "reasoning": {"content": "Fine.", "reasoning_content": "A heron?"},
    "tool_arguments": {"content": None, "tool_calls": CALLS},
    "other_text": {"content": "Fine.", "audio": {"transcript": "A heron."}},
}


def score_message(assertion, message):
    rules = {"reading": {"strip_thinking": True}, "assertions": [assertion]}
    return Scorer(build_policy(rules)).score(None, {"choices": [{"message": message}]})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, set(MESSAGES)),
        ({"include": []}, {"answer"}),
        ({"include": ["reasoning"]}, set(MESSAGES) - {"tool_arguments"}),
        ({"include": ["tool_arguments"]}, set(MESSAGES) - {"reasoning", "thinking"}),
        ({"when": "answer"}, set(MESSAGES) - {"tool_arguments"}),
    ],
)
def test_include_narrows_what_a_ban_reads(options, expected):
    outcomes = {name: score_message(BAN | options, MESSAGES[name]).outcome for name in MESSAGES}
    assert {name for name, outcome in outcomes.items() if outcome == "block"} == expected


@pytest.mark.parametrize("name", ["thinking", "reasoning", "other_text"])
def test_required_phrase_reads_only_the_answer(name):
    assert score_message(BAN | {"type": "icontains"}, MESSAGES[name]).outcome == "block"


@pytest.mark.parametrize("name", MESSAGES)
def test_location_points_at_the_match(name):
    [choice] = read_exchange(None, {"choices": [{"message": MESSAGES[name]}]}).choices
    [location] = list_check_results(score_message(BAN, MESSAGES[name]).details)[-1].locations
    texts = {
        "answer": [choice.text],
        "reasoning": [choice.reasoning],
        "tool_arguments": [call.unescaped_arguments for call in choice.tool_calls],
        "other_text": [choice.other_text],
    }
    text = texts[location["part"]][location["index"]]
    assert text[location["start"] : location["end"]] == "heron"


@pytest.mark.parametrize(
    ("pattern", "answer"),
    [
        (r"\?$", "Is it?"),
        (r"^\s*$", ""),
        (r"\?\Z", "Is it?"),
        (r"\?(?!\s)", "Is it?"),
        (r"(?s)it.*+(?<=\?)", "Is it?"),
        (r"\A\B", ""),
    ],
)
def test_anchored_ban_still_matches_the_answer_beside_other_text(pattern, answer):
    message = {"content": answer, "reasoning_content": "Be brief."}
    assert score_message({"type": "not-regex", "value": pattern}, message).outcome == "block"
