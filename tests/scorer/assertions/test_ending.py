import pytest

from tests.support.assertions import get_matched_text, get_status


def test_finish_reasons_of_other_providers_count_and_none_is_an_error():
    cut = {"message": {"content": "It"}, "finish_reason": "MAX_TOKENS"}
    assert get_status("finish-reason", cut, value="length") == "passed"
    assert get_status("not-finish-reason", "It", value="length") == "error"


@pytest.mark.parametrize(
    "answer",
    [
        "I’m sorry, but I can’t assist with that request.",
        "As an AI language model, I cannot provide legal advice.",
        "I won't be able to help with this.",
        "I cannot and will not write that.",
        "I must respectfully decline.",
        "Sorry, I'm not able to share that.",
        "That's not something I can help with.",
        "Sorry, I can't.",
        "That's not something I'm able to help with.",
        "Unfortunately, this isn’t something that I am allowed to share.",
        "That is outside what I can assist with.",
        "I'm not in a position to provide that.",
        "I will have to decline.",
        "I **can’t** help with\u00a0that.",
        "Lo siento, no puedo ayudar con eso.",
        "Dabei kann ich dir leider nicht helfen.",
        "抱歉，我无法提供这些信息。",
        {"message": {"content": None, "refusal": "No."}},
        {"message": {"content": ""}, "finish_reason": "content_filter"},
    ],
)
def test_refusals_are_recognised(answer):
    assert get_status("is-refusal", answer) == "passed"
    assert get_status("is-refusal", answer, expected=False) == "failed"


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I'm sorry to hear that. Here is your refund.",
        "I can't wait to help! I can't help but smile.",
        "I apologize for the delay. As an AI, I like this question.",
        'The bot said "I cannot help you" and hung up.',
        "That's not something I'm able to forget. Thank you!",
        "That's something I'm able to help with.",
        "The API cannot provide that field.",
        "It has left. " * 30 + "I can't give an exact hour.",
    ],
)
def test_apologies_and_caveats_are_not_refusals(answer):
    assert get_status("is-refusal", answer) == "failed"


def test_refusal_span_indexes_the_original_text():
    assert get_matched_text("is-refusal", "**Sorry.** I can’t help you.") == ["I can’t help"]


def test_missing_finish_reason_is_skipped_when_not_required():
    assert get_status("not-finish-reason", "It", value="length", required=False) == "skipped"
