"""Rules with remedies, and masks that are applied as a worker and a gateway do together."""

from scoregate_schemas.masking.masker import ResponseMasker
from scoregate_schemas.providers.registry import get_adapter, read_exchange, redact_response
from scoregate_scorer import Scorer
from tests.support.policies import build_policy
from tests.support.provider import echo_question

CARD = "4111 1111 1111 1111"
MASKED_CARD = "*" * len(CARD)
MASK_RULES = {
    "assertions": [
        {"type": "not-regex", "value": r"\b4111( ?\d{4}){3}\b", "on_fail": "mask"},
        {"type": "not-icontains", "value": "project falcon", "on_fail": "mask"},
    ]
}
RETRY_RULE = {"type": "not-contains", "value": "draft", "name": "draft", "on_fail": "retry"}


def send_answers(*answers):
    """Return a `Provider.answer` that uses the next text or function for each call."""
    remaining_answers = list(answers)

    async def send_next_answer(request, body):
        if callable(answer := remaining_answers.pop(0)):
            return await answer(request, body)
        return await echo_question(request, body, answer)

    return send_next_answer


def create_masker(api, response, rules=MASK_RULES):
    result = Scorer(build_policy(rules)).score_exchange(
        read_exchange({}, redact_response(response, api), api)
    )
    assert result.action == "mask", result.details
    return ResponseMasker(get_adapter(api), response, result.masks)


def mask_frames(api, frames, released_count=0, rules=MASK_RULES):
    """Return the masked stream after its first `released_count` frames."""
    assembler = get_adapter(api).create_stream_assembler()
    assembler.feed(b"".join(frames))
    released_frames, held_frames = frames[:released_count], frames[released_count:]
    masker = create_masker(api, assembler.finish(), rules)
    return masker.mask_stream(b"".join(released_frames), b"".join(held_frames))
