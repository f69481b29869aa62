"""Joining the pieces of a Gemini answer."""

import json

import pytest
from google.genai import _extra_utils, types

from scoregate_schemas.errors import InputError, ProviderError
from scoregate_schemas.providers.frames import decode_frames
from scoregate_schemas.providers.registry import get_adapter
from tests.support.gemini_streams import build_gemini_chunk, encode_gemini_frames

REQUEST = {"contents": "Hi"}


def create_continuation(request=REQUEST):
    return get_adapter("gemini").create_continuation(json.dumps(request).encode())


def build_piece(text, **fields):
    grounding = {
        "groundingChunks": [{"web": {"title": text}}],
        "groundingSupports": [{"segment": {"text": text}, "groundingChunkIndices": [0]}],
    }
    ratings = [{"category": "HARM_CATEGORY_HARASSMENT", "probability": "LOW"}]
    return build_gemini_chunk(text, groundingMetadata=grounding, safetyRatings=ratings, **fields)


def join_bodies(*pieces):
    """Return the whole response, and the token of each further request."""
    continuation, tokens = create_continuation(), []
    for piece in pieces:
        content = continuation.add_body(json.dumps(piece).encode())
        if request_json := continuation.build_next_request():
            tokens.append(json.loads(request_json)["continuationToken"])
    return json.loads(content), tokens


def test_pieces_are_merged_as_the_sdk_merges_them():
    pieces = [
        build_piece("A", finishReason="CONTINUATION", continuationToken="dDE=", finishMessage="a"),
        build_piece("B", continuationToken="dDI="),
        build_piece("C", finishReason="STOP"),
    ]
    response, tokens = join_bodies(*pieces)
    parse_response = types.GenerateContentResponse.model_validate
    expected = _extra_utils.merge_continuation_responses(list(map(parse_response, pieces)))
    assert parse_response(response).model_dump() == expected.model_dump()
    assert tokens == ["dDE=", "dDI="]


@pytest.mark.parametrize(
    ("last_piece", "expected_reason"),
    [
        (build_piece("B", finishReason="CONTINUATION", continuationToken="dA=="), "CONTINUATION"),
        (build_piece("B", finishReason="MAX_TOKENS", continuationToken="dDI="), "MAX_TOKENS"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "OTHER"),
    ],
)
def test_answer_that_cannot_continue_ends_without_a_token(last_piece, expected_reason):
    response, tokens = join_bodies(build_piece("A", continuationToken="dA=="), last_piece)
    assert (tokens, response["candidates"][0]["finishReason"]) == (["dA=="], expected_reason)
    assert "continuationToken" not in json.dumps(response)


@pytest.mark.parametrize(
    ("piece", "error_type"),
    [
        ({"error": {"code": 500}}, ProviderError),
        ({"candidates": [{"content": "text"}]}, InputError),
        ([], InputError),
    ],
)
def test_failed_piece_raises(piece, error_type):
    with pytest.raises(error_type):
        join_bodies(build_piece("A", continuationToken="dA=="), piece)


def test_streamed_pieces_have_no_token_and_add_up_their_usage():
    continuation = create_continuation()

    def filter_events(*events):
        frames = continuation.filter_frames(b"".join(encode_gemini_frames(events)))
        return list(decode_frames(frames))

    events = filter_events(
        build_gemini_chunk("A", continuationToken="dA=="),
        build_gemini_chunk("B", finishReason="CONTINUATION"),
    )
    assert events == [build_gemini_chunk("A"), build_gemini_chunk("B")]
    assert json.loads(continuation.build_next_request()) == REQUEST | {"continuationToken": "dA=="}
    events = filter_events(
        build_gemini_chunk("C", token_count=1, continuationToken="dDI="),
        build_gemini_chunk("D", token_count=2, finishReason="STOP"),
    )
    assert [event["usageMetadata"]["candidatesTokenCount"] for event in events] == [8, 9]
    assert continuation.build_next_request() is None


@pytest.mark.parametrize(("count", "expected"), [(1, False), (2, True)])
def test_stream_of_several_candidates_may_add_choices(count, expected):
    request = {"generation_config": {"candidate_count": count}}
    assert create_continuation(request).may_add_choices is expected
