"""A real scorer finds the masks that these tests apply."""

import json
import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_schemas.decision import Mask
from scoregate_schemas.errors import MaskError
from scoregate_schemas.masking.masker import ResponseMasker
from scoregate_schemas.providers.frames import decode_frames
from scoregate_schemas.providers.openai_responses.fallback import (
    build_message_item,
    generate_item_events,
    number_events,
)
from scoregate_schemas.providers.registry import get_adapter
from scoregate_schemas.providers.stream_assembler import encode_frames
from tests.support.caller import encode_chat_chunk, encode_frame
from tests.support.events import build_chat_response
from tests.support.remedies import CARD, MASKED_CARD, create_masker, mask_frames
from tests.support.streams import (
    build_chat_frames,
    build_responses_frames,
    read_answers,
    split_tokens,
)

ANSWER, MASKED_ANSWER = (f"Card {card} is on file." for card in (CARD, MASKED_CARD))
END = encode_chat_chunk("", finish_reason="stop")


def build_logprobs(text):
    entries = [{"token": t, "logprob": -0.5, "bytes": list(t.encode())} for t in split_tokens(text)]
    return [entry | {"top_logprobs": [entry, entry | {"token": CARD}]} for entry in entries]


def build_full_response(card):
    call = {"name": "charge", "arguments": json.dumps({"note": f"Card:\n{card}", "cents": 500})}
    citation = {"url": "https://example.com", "title": f"About {card}", "start_index": 5}
    message = {
        "role": "assistant",
        "content": f"Card {card} is on file, {card}.",
        "reasoning_content": f"They asked for {card}",
        "annotations": [{"type": "url_citation", "url_citation": citation}],
        "tool_calls": [{"id": "c1", "type": "function", "function": call}],
        "parsed": {card: [card]},
    }
    choices = [{"index": 0, "message": message}, {"index": 1, "message": {"content": "No card."}}]
    return {"id": "r1", "choices": choices, "usage": {"total_tokens": 9}, "note": card}


def test_value_is_masked_in_every_field_and_nothing_else_changes():
    response = build_full_response(CARD)
    assert create_masker("chat", response).masked_response == build_full_response(MASKED_CARD)
    assert response == build_full_response(CARD)


def test_value_that_spans_two_parts_is_masked_in_both():
    parts = [{"type": "text", "text": text} for text in (ANSWER[:12], ANSWER[12:])]
    masked = create_masker("chat", build_chat_response(parts)).masked_response
    assert "".join(part["text"] for part in masked["choices"][0]["message"]["content"]) == (
        MASKED_ANSWER
    )


def test_logprobs_spell_the_masked_answer():
    response = build_chat_response(ANSWER)
    response["choices"][0] |= {"logprobs": {"content": build_logprobs(ANSWER)}, "token_ids": [4]}
    [choice] = create_masker("chat", response).masked_response["choices"]
    tokens = choice["logprobs"]["content"]
    assert "".join(token["token"] for token in tokens) == MASKED_ANSWER
    assert b"".join(bytes(token["bytes"]) for token in tokens).decode() == MASKED_ANSWER
    assert {(token["logprob"], len(token["top_logprobs"])) for token in tokens} == {(-0.5, 0)}
    assert choice["token_ids"] is None


@pytest.mark.parametrize(
    "logprobs", [{"content": build_logprobs(f"\\xe2{ANSWER}")}, {"tokens": split_tokens(ANSWER)}]
)
def test_logprobs_that_cannot_be_aligned_are_removed(logprobs):
    response = build_chat_response(ANSWER)
    response["choices"][0]["logprobs"] = logprobs
    assert not create_masker("chat", response).masked_response["choices"][0]["logprobs"]


@pytest.mark.parametrize(
    "masks",
    [
        [],
        [Mask(path=["choices", 1], start=0, text="*")],
        [Mask(path=["choices", 0, "message", "content"], start=len(ANSWER), text="*")],
    ],
)
def test_masks_of_another_response_are_refused(masks):
    with pytest.raises(MaskError):
        ResponseMasker(get_adapter("chat"), build_chat_response(ANSWER), masks)


@given(
    parts=st.lists(
        st.sampled_from(["Hello. ", "é😀\n", f"{CARD} ", "Project Falcon "]), max_size=5
    ),
    cuts=st.sets(st.integers(1, 120)),
    api=st.sampled_from(["chat", "responses"]),
    line_end=st.sampled_from([b"\n", b"\r\n"]),
)
def test_stream_is_masked_however_it_is_split(parts, cuts, api, line_end):
    text = "".join([*parts, CARD])
    tokens = [
        text[start:end] for start, end in pairwise([0, *sorted(cuts), 999]) if text[start:end]
    ]
    frames = (
        build_chat_frames(tokens, ["No", " card"])
        if api == "chat"
        else build_responses_frames(tokens, tokens)
    )
    masked = mask_frames(api, [frame.replace(b"\n", line_end) for frame in frames])
    expected = text.replace(CARD, MASKED_CARD).replace("Project Falcon", "*" * 14)
    assert read_answers(masked) == ([expected, "No card"] if api == "chat" else [expected])
    assert b"4111" not in masked
    assert b"Falcon" not in masked


def test_frames_without_text_keep_their_bytes():
    frames = [b": note\n\n", *build_chat_frames(["Card ", CARD, " is on file."])]
    masked = mask_frames("chat", frames)
    assert masked.startswith(b"".join(frames[:2]))
    assert masked.endswith(b"".join(frames[-2:]))


def test_streamed_logprobs_and_arguments_are_masked():
    frames = [
        encode_chat_chunk(token["token"], logprobs={"content": [token]})
        for token in build_logprobs(ANSWER)
    ]
    for fragment in ('{"card": 41111111', "11111111}"):
        call = {"index": 0, "function": {"name": "charge", "arguments": fragment}}
        frames.append(encode_frame({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}))
    masked = mask_frames("chat", [*frames, END])
    choices = [event["choices"][0] for event in decode_frames(masked)]
    tokens = [choice["logprobs"]["content"][0]["token"] for choice in choices[:-3]]
    arguments = [c["delta"]["tool_calls"][0]["function"]["arguments"] for c in choices[-3:-1]]
    assert ("".join(tokens), json.loads("".join(arguments))) == (MASKED_ANSWER, {"card": "*" * 14})
    assert b"411" not in masked


def test_only_held_frames_can_be_masked():
    frames = build_chat_frames(["Hello. ", "Project", " Falcon", " starts."])
    assert read_answers(mask_frames("chat", frames, 2)) == ["************** starts."]
    with pytest.raises(MaskError, match="already released"):
        mask_frames("chat", frames, 3)


def test_stream_is_refused_if_a_value_remains_outside_its_events():
    with pytest.raises(MaskError, match="cannot be masked"):
        mask_frames("chat", [f": {CARD}\n\n".encode(), encode_chat_chunk(ANSWER), END])


def build_message_frames(texts):
    """A Responses stream with one message for each of `texts`, and its response."""
    items = [build_message_item(text) for text in texts]
    for item, text in zip(items, texts, strict=True):
        item["content"][0]["logprobs"] = build_logprobs(text)
    response = {"object": "response", "status": "completed", "output": items}
    events = [e for index, item in enumerate(items) for e in generate_item_events(item, index)]
    return [
        encode_frames(number_events([*events, ("completed", {"response": response})]))
    ], response


@pytest.mark.parametrize(
    "texts",
    [
        ["I will search for ann@example.com.", "Nothing was found."],
        ["Let me check the account.", "ann@example.com is the owner."],
        ["Looking up (212) 555-0187", "Found it."],
        [f"The card is {CARD}.", "2 payments were made."],
    ],
)
def test_value_at_the_boundary_of_two_messages_is_masked_exactly(texts):
    rules = {"assertions": [{"type": "not-contains-pii", "on_fail": "mask"}]}
    pattern = rf"ann@example\.com|\(212\) 555-0187|{CARD}"
    expected = re.sub(pattern, lambda match: "*" * len(match[0]), "".join(texts))
    frames, response = build_message_frames(texts)
    assert read_answers(mask_frames("responses", frames, rules=rules)) == [expected]
    output = create_masker("responses", response, rules).masked_response["output"]
    parts = [item["content"][0] for item in output]
    assert "".join(part["text"] for part in parts) == expected
    assert "".join(token["token"] for part in parts for token in part["logprobs"]) == expected
