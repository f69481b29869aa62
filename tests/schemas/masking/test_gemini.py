"""Masks in the fields of Gemini's responses and streams."""

import json

import pytest

from scoregate_schemas.errors import MaskError
from scoregate_schemas.providers.frames import decode_frames
from tests.schemas.providers.samples import build_call_part
from tests.support.gemini_streams import (
    build_gemini_chunk,
    build_gemini_events,
    encode_gemini_frames,
    join_gemini_text,
)
from tests.support.remedies import CARD, MASKED_CARD, create_masker, mask_frames
from tests.support.streams import split_tokens

ANSWER = f"Your card is {CARD}. Keep it safe."
MASKED_ANSWER = ANSWER.replace(CARD, MASKED_CARD)


def mask_response(*parts, **fields):
    response = build_gemini_chunk(*parts, finishReason="STOP", **fields)
    return [create_masker("gemini", response).masked_response]


def mask_stream(*parts, **fields):
    frames = encode_gemini_frames(build_gemini_events(parts, **fields))
    return list(decode_frames(mask_frames("gemini", frames)))


def build_logprobs(tokens):
    chosen = [{"token": token, "tokenId": 4111, "logProbability": -1} for token in tokens]
    return {"chosenCandidates": chosen, "topCandidates": [{"candidates": [{"token": "4111"}]}]}


@pytest.fixture(params=[mask_response, mask_stream])
def mask_parts(request):
    return request.param


@pytest.mark.parametrize(
    "thought_index", [None, 0, 5], ids=["no_thought", "thought_first", "thought_within"]
)
def test_value_across_parts_is_masked(mask_parts, thought_index):
    parts = split_tokens(ANSWER)
    if thought_index is not None:
        parts.insert(thought_index, {"text": "Look.", "thought": True, "thoughtSignature": "c2ln"})
    events = mask_parts(*parts)
    assert join_gemini_text(events) == MASKED_ANSWER
    assert ("c2ln" in json.dumps(events)) is (thought_index is not None)


@pytest.mark.parametrize("end", [len(ANSWER), ANSWER.index(" Keep"), ANSWER.index(" 1111")])
def test_grounding_segment_is_masked_even_if_it_cuts_the_value(mask_parts, end):
    supports = [{"segment": {"endIndex": end, "text": ANSWER[:end]}}]
    events = mask_parts(ANSWER[:20], ANSWER[20:], groundingMetadata={"groundingSupports": supports})
    [support] = events[-1]["candidates"][0]["groundingMetadata"]["groundingSupports"]
    assert support["segment"] == {"endIndex": end, "text": MASKED_ANSWER[:end]}


def test_logprobs_spell_the_masked_answer(mask_parts):
    tokens = split_tokens(ANSWER)
    events = mask_parts(ANSWER, logprobsResult=build_logprobs(tokens))
    logprobs = events[-1]["candidates"][0]["logprobsResult"]
    assert "".join(token["token"] for token in logprobs["chosenCandidates"]) == MASKED_ANSWER
    assert all("tokenId" not in t for t in logprobs["chosenCandidates"] if "*" in t["token"])
    assert "topCandidates" not in logprobs


def test_logprobs_in_each_chunk_are_masked():
    tokens = split_tokens(ANSWER)
    events = [build_gemini_chunk(t, logprobsResult=build_logprobs([t])) for t in tokens]
    frames = encode_gemini_frames([*events, build_gemini_chunk(finishReason="STOP")])
    masked_frames = mask_frames("gemini", frames)
    assert join_gemini_text(decode_frames(masked_frames)) == MASKED_ANSWER
    assert b'"411"' not in masked_frames
    assert b'"4111"' not in masked_frames


def test_function_arguments_are_masked(mask_parts):
    events = mask_parts(build_call_part("pay", card=CARD, numbers=[int(CARD.replace(" ", ""))]))
    [part] = events[0]["candidates"][0]["content"]["parts"]
    assert part == build_call_part("pay", card=MASKED_CARD, numbers=["*" * 14])


def test_value_in_partial_arguments_is_not_delivered():
    parts = [
        {
            "functionCall": {
                "partialArgs": [{"jsonPath": "$.a", "stringValue": t}],
                "willContinue": True,
            }
        }
        for t in (CARD[:7], CARD[7:])
    ]
    with pytest.raises(MaskError):
        mask_stream({"functionCall": {"name": "pay", "willContinue": True}}, *parts)
