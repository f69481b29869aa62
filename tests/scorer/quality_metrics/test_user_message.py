import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_scorer.quality_metrics.user_message import extract_documents, extract_question

QUESTION = "How long do returns take?"
DOCUMENT = "Returns take 10 days. " + "Refunds go to the original card. " * 6


@pytest.mark.parametrize(
    "template",
    [
        "Context:\n-----\n{document}\n-----\nQuestion: {question}\nAnswer: ",
        "Question: {question}\n\nContext: {document}",
        "{document}\n\n## Question\n{question}",
        "Kontext: {document}\nFrage: {question}",
        "<document>\n{document}\n</document>\n\n{question}",
        '{question}\n<doc id="1">{document}\nQuestion: Is it free?</doc>',
        "{document}<user_query>{question}</user_query>",
        "{document}\n\n{question}",
        "{question}\n\n{document}",
    ],
)
def test_question_is_separated_from_its_documents(template):
    message = template.format(document=DOCUMENT, question=QUESTION)
    assert extract_question(message).strip() == QUESTION
    documents = extract_documents(message)
    assert QUESTION not in documents
    assert documents.index(DOCUMENT) == message.index(DOCUMENT)


@pytest.mark.parametrize("message", [QUESTION, "Thanks!", "Note: it is urgent.", ""])
def test_short_message_is_a_question_without_documents(message):
    assert extract_question(message) == message
    assert not extract_documents(message).strip()


FRAGMENTS = [QUESTION, DOCUMENT, "Question:", "<query>", "</query>", "<a>", "</a>", "\n", "\n\n"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join))
def test_documents_keep_their_offsets(message):
    assert extract_question(message) in message
    if documents := extract_documents(message):
        assert all(
            kept in (original, " ") for kept, original in zip(documents, message, strict=True)
        )
