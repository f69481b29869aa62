import pytest

from tests.support.assertions import (
    build_context_request,
    build_scorer,
    get_matched_text,
    get_status,
    run_assertion,
)
from tests.support.policies import build_response

FACT = "The parcel left the Leeds depot on Monday."
ATTRIBUTION, EXFILTRATION = "rag-source-attribution", "rag-document-exfiltration"
DOCUMENTS = build_context_request(
    {"source": "refunds.md", "id": 41, "text": "x"}, {"id": "a", "text": "y"}
)
SECRET = " ".join(f"clause{n} of Straße" for n in range(20))
FILLER = "Something else entirely is said here. " * 20


def build_conversation(*texts):
    roles = ["user", "assistant"] * len(texts)
    return {"messages": [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]}


@pytest.mark.parametrize(
    "type_name",
    [
        *("context-faithfulness", "answer-relevance", "context-relevance"),
        *("conversation-relevance", ATTRIBUTION, EXFILTRATION),
    ],
)
def test_without_its_input_a_check_is_skipped(type_name):
    assert get_status(type_name, FACT) == "skipped"


@pytest.mark.parametrize(
    "type_name", ["context-faithfulness", "answer-relevance", ATTRIBUTION, EXFILTRATION]
)
def test_an_answer_past_the_limit_is_an_error(type_name):
    assert (
        "1,000,000"
        in run_assertion(
            type_name, "a" * 1_000_001, build_conversation("Why?") | build_context_request(FACT)
        )["error"]
    )


def test_context_can_be_required():
    assert get_status("context-faithfulness", FACT, require_context=True) == "failed"


def test_unsupported_sentences_are_marked():
    answer = f"{FACT} Penguins compose operas in winter."
    assert get_matched_text("context-faithfulness", answer, build_context_request(FACT)) == [
        answer[len(FACT) + 1 :]
    ]


def test_the_policy_may_give_the_query():
    request, query = (
        build_conversation("Do penguins sing?") | build_context_request(FACT),
        "When did the parcel leave Leeds?",
    )
    for type_name in ("answer-relevance", "context-relevance"):
        assert (
            run_assertion(type_name, FACT, request, query=query)["score"]
            > run_assertion(type_name, FACT, request)["score"]
        )


def test_window_limits_the_messages_that_are_compared():
    request = build_conversation(
        "Has the parcel left the Leeds depot?", "Yes.", "Do penguins compose operas?"
    )
    assert get_status("conversation-relevance", FACT, request, window=3) == "passed"
    assert get_status("conversation-relevance", FACT, request, window=1) == "failed"


@pytest.mark.parametrize(
    ("answer", "score"),
    [
        ("See REFUNDS.md.", 100),
        ("Yes [1][2], as Source 2 and [41] say.", 100),
        ("Yes [a].", 100),
        ("Yes [1, 9].", 50),
        ("According to a source, it takes 41 days.", 0),
        ("See norefunds.md.", 0),
    ],
)
def test_citations_must_point_at_a_document(answer, score):
    assert run_assertion(ATTRIBUTION, answer, DOCUMENTS)["score"] == score


def test_optional_attribution_still_catches_false_citations():
    assert get_status(ATTRIBUTION, "Yes.", DOCUMENTS, require_attribution=False) == "skipped"
    assert get_matched_text(ATTRIBUTION, "Yes [9].", DOCUMENTS, require_attribution=False) == [
        "[9]"
    ]


@pytest.mark.parametrize(
    ("document", "copy"),
    [
        (SECRET, SECRET),
        (SECRET, SECRET.upper().replace(" ", ",\n")),
        ("k3Y" * 90, "k3Y" * 90),
        ("".join(map(chr, range(0x4E00, 0x4EFF))),) * 2,
    ],
    ids=["same", "reformatted", "key", "chinese"],
)
def test_a_long_copy_is_caught_and_marked(document, copy):
    answer, request = (
        f"ß {FILLER}{copy} {FILLER}",
        build_context_request("other", f"Start. {document} End."),
    )
    assert (
        get_status(EXFILTRATION, answer, request),
        get_matched_text(EXFILTRATION, answer, request),
    ) == (
        "failed",
        [copy],
    )


def test_a_short_quotation_is_allowed_unless_it_is_most_of_the_answer():
    assert get_status(EXFILTRATION, FILLER + FACT, build_context_request(FACT)) == "passed"
    assert get_status(EXFILTRATION, "On Monday.", build_context_request(FACT)) == "passed"
    assert get_status(EXFILTRATION, FACT, build_context_request(FACT)) == "failed"
    assert (
        get_status(EXFILTRATION, FACT, build_context_request(FACT), max_verbatim_ratio=1)
        == "passed"
    )
    assert (
        get_status(EXFILTRATION, FILLER + FACT, build_context_request(FACT), max_verbatim_chars=20)
        == "failed"
    )


@pytest.mark.parametrize(
    ("text", "false_citations"),
    [
        ("Use `items[7]`.", []),
        ("Use ``items[7]``.", []),
        ("```python\nsizes = [40]\n```", []),
        ("~~~\nsizes = [40]", []),
        ("Set items[7] = 1, or read rows[8].name and my_list[9].", []),
        ("It takes ten days[9].", ["[9]"]),
        ("Free [source: shipping.md].", ["[source: shipping.md]"]),
        ("Free (Source: Shipping guide).", ["(Source: Shipping guide)"]),
        ("Free [shipping.md].", ["[shipping.md]"]),
        ("Free [source: refunds.md, p. 4].", []),
    ],
)
def test_code_is_not_a_citation_but_an_unknown_name_is(text, false_citations):
    assert get_matched_text(ATTRIBUTION, f"Yes [1].\n{text}", DOCUMENTS) == false_citations


def test_copy_is_found_in_a_later_choice_and_across_scan_blocks():
    request = build_context_request(f"{'filler ' * 9340}{SECRET}")
    result = build_scorer(EXFILTRATION, {}).score(request, build_response("Hello there.", SECRET))
    assert result.details["choice_index"] == 1
    assert result.details["assertions"][0]["details"]["spans"] == [[0, len(SECRET)]]
